use std::{env, path::PathBuf};

fn main() {
    // OUT_DIR is <profile>/build/<package>/out, and a cdylib's name in `deps` has no hash.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let library = out.join("../../../deps/librocsys_perfetto.so");
    let bytes = library.as_os_str().as_encoded_bytes().iter();
    let escaped: String = bytes.copied().map(escape).collect();
    println!("cargo:rustc-env=CARRIED_LIBRARY={escaped}");
    println!("cargo:rerun-if-changed=build.rs");
}

/// In octal, no byte means anything to the assembler or to `global_asm!`. Plain ones stay, because
/// in a target folder that was moved or copied, Cargo mends OUT_DIR only where it can read it.
fn escape(byte: u8) -> String {
    match byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
        true => char::from(byte).into(),
        false => format!("\\{byte:03o}"),
    }
}
