//! The libc functions that the library replaces. The contract of each is its namesake's.
//!
//! On x86-64 a function and its `64` twin are the same, and variadic arguments travel in the same
//! registers as declared ones. Hooks may unwind because many of them are cancellation points.

mod descriptors;
mod lookups;
mod next;

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::sysfs::paths;

/// Exports one body under several names.
macro_rules! export {
    ($($($name:ident),+ => $parameters:tt -> $result:ty $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name $parameters -> $result {
            // SAFETY: the caller keeps the contract of the libc function of this name, and the body
            // passes the arguments on to functions that ask no more.
            unsafe { $body }
        }
    )+)*};
}
use export;

/// # Safety
/// `path` is null or a C string that outlives the result.
unsafe fn as_path<'a>(path: *const c_char) -> Option<&'a Path> {
    // SAFETY: by this function's contract.
    let text = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    Some(Path::new(OsStr::from_bytes(text.to_bytes())))
}

/// Calls `call` with `path`, or with the path that stands in for it.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn redirected<R>(path: *const c_char, call: impl FnOnce(*const c_char) -> R) -> R {
    // SAFETY: by this function's contract.
    let stand_in = unsafe { as_path(path) }.and_then(paths::redirect);
    match stand_in.and_then(|file| CString::new(file.into_os_string().into_vec()).ok()) {
        Some(stand_in) => call(stand_in.as_ptr()),
        None => call(path),
    }
}

/// Reports `error` as libc does.
fn fail(error: io::Error) -> c_int {
    // SAFETY: `__errno_location` points to this thread's `errno`.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
    -1
}
