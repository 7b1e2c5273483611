//! libc's own versions of the functions that the hooks replace.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("not a C string");
        };
        Self {
            name,
            address: AtomicPtr::new(ptr::null_mut()),
        }
    }

    fn address(&self) -> *mut c_void {
        let mut address = self.address.load(Ordering::Relaxed);
        if address.is_null() {
            // SAFETY: the name is a C string.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) };
            self.address.store(address, Ordering::Relaxed);
        }
        address
    }
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        struct Symbols { $($name: Symbol,)* }

        static SYMBOLS: Symbols = Symbols { $($name: Symbol::new(concat!(stringify!($name), "\0")),)* };

        extern "C" fn look_up_all() {
            $(SYMBOLS.$name.address();)*
        }

        $(pub unsafe fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            // SAFETY: glibc defines the function with this signature; the caller keeps its contract.
            unsafe { mem::transmute::<*mut c_void, Function>(SYMBOLS.$name.address())($($argument),*) }
        })*
    };
}

/// `dlsym` takes the loader's lock, which a hook in mid-run must not wait for. Only hooks that
/// earlier constructors call have to look their symbol up themselves.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = look_up_all;

functions! {
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn euidaccess(path: *const c_char, mode: c_int) -> c_int;
    fn faccessat(dir: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int;
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE;
    fn fstatat(dir: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int;
    fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64;
    fn openat(dir: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int;
    fn opendir(path: *const c_char) -> *mut libc::DIR;
    fn pread(fd: c_int, out: *mut c_void, size: usize, offset: i64) -> isize;
    fn readlinkat(dir: c_int, path: *const c_char, out: *mut c_char, size: usize) -> isize;
    fn __realpath_chk(path: *const c_char, out: *mut c_char, size: usize) -> *mut c_char;
    fn scandir(path: *const c_char, out: *mut c_void, keep: *mut c_void, order: *mut c_void) -> c_int;
    fn statx(dir: c_int, path: *const c_char, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int;
}
