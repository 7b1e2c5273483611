fn main() {
    // Hide what comes from archives: the program may have a Perfetto or a C++ runtime of its own.
    // Stay loaded: hooks, exit handlers and threads point into the library.
    println!("cargo:rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL,-z,nodelete");
    println!("cargo:rerun-if-changed=build.rs");
}
