//! A program with the hooks built in. It opens the library that it is given, and prints what its
//! constructor and its `call` got from `answer`.

mod hooks;

use std::ffi::{CString, c_int};

#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    rocsys_rebind::refresh();
}

fn main() {
    let path = std::env::args().nth(1).expect("a library's path");
    rocsys_rebind::install(&hooks::HOOKS);
    let name = CString::new(path.clone()).expect("arguments hold no NUL");
    // SAFETY: the name is a C string.
    unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
    let loaded = rocsys_rebind::loaded();
    let library = loaded.iter().find(|library| *library.path() == *path);
    for name in [c"call_in_constructor", c"call"] {
        let address = library.and_then(|library| library.symbol(name));
        // SAFETY: the tests' libraries define both with this type.
        let function: extern "C" fn() -> c_int =
            unsafe { std::mem::transmute(address.expect("the library is loaded and defines it")) };
        println!("{}", function());
    }
}
