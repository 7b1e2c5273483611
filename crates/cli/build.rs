use std::{env, path::PathBuf};

fn main() {
    // OUT_DIR is <profile>/build/<package>/out, and a cdylib's name in `deps` has no hash.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let library = out.join("../../../deps/librocsys_perfetto.so");
    // In octal, no byte of the path means anything to the assembler or to `global_asm!`.
    let bytes = library.as_os_str().as_encoded_bytes().iter();
    let escaped: String = bytes.map(|byte| format!("\\{byte:03o}")).collect();
    println!("cargo:rustc-env=CARRIED_LIBRARY={escaped}");
    println!("cargo:rerun-if-changed=build.rs");
}
