fn main() {
    // Hide what comes from archives: the program may have a Perfetto or a C++ runtime of its own.
    // Stay loaded: hooks, exit handlers and threads point into the library.
    println!("cargo:rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL,-z,nodelete");
    // A program that links the library takes a preloaded copy, whatever that file is called.
    println!("cargo:rustc-link-arg-cdylib=-Wl,-soname,librocsys_perfetto.so");
    println!("cargo:rerun-if-changed=build.rs");
}
