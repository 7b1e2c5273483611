use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

const FILE_NAME: &str = "librocsys_perfetto.so";
/// The number goes up when a program built with an earlier header would no longer run.
const SONAME: &str = "librocsys_perfetto.so.0";

fn main() {
    // Hide what comes from archives: the program may have a Perfetto or a C++ runtime of its own.
    // Stay loaded: hooks, exit handlers and threads point into the library.
    println!("cargo:rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL,-z,nodelete");
    // A program that links the library takes a preloaded copy, whatever that file is called.
    println!("cargo:rustc-link-arg-cdylib=-Wl,-soname,{SONAME}");
    println!("cargo:rerun-if-changed=build.rs");

    // Such a program asks for the soname, of which Cargo makes no file.
    // OUT_DIR is <profile>/build/<package>/out.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let link = out.join("../../..").join(SONAME);
    let _ = fs::remove_file(&link);
    symlink(FILE_NAME, link).expect("the target folder is writable");
}
