//! Compiles the C++ side of the bridge against the SDK that `perfetto-sys` builds.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use protobuf::Message;

const SDK_CRATE: &str = "perfetto-sdk-sys-1.4.0";
const BRIDGES: [&str; 2] = ["src/bridge/ffi.rs", "src/bridge/service.rs"];
const CONFIG_SCHEMA: &str = "protos/trace_config.proto";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let sdk = sdk_source_dir();
    let source = fs::read_to_string(sdk.join("perfetto_c.cc")).expect("the SDK's source is text");
    fs::write(out.join("perfetto.h"), lift_headers(&source)).expect("OUT_DIR is writable");

    let mut bridge = cxx_build::bridges(BRIDGES);
    bridge
        .files(["cxxbridge/packets.cc", "cxxbridge/events.cc"])
        .file("cxxbridge/service.cc")
        .std("c++17")
        .flags(["-isystem".as_ref(), out.as_os_str()])
        .flags(["-isystem".as_ref(), sdk.as_os_str()])
        .flags(["-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"])
        // The SDK's classes have another layout without it.
        .define("NDEBUG", None)
        .cpp_link_stdlib(None)
        .compile("rocsys_bridge");
    link_cxx_runtime_statically(bridge.get_compiler().to_command());

    fs::write(out.join("trace_config.schema"), config_schema()).expect("OUT_DIR is writable");

    for input in BRIDGES.into_iter().chain(["cxxbridge", CONFIG_SCHEMA]) {
        println!("cargo:rerun-if-changed={input}");
    }
}

/// As data, which unlike generated code costs nothing when the library is loaded.
fn config_schema() -> Vec<u8> {
    let mut parser = protobuf_parse::Parser::new();
    let parser = parser.pure().include("protos").input(CONFIG_SCHEMA);
    let files = parser.file_descriptor_set().expect("the schema is valid");
    files.file[0].write_to_bytes().expect("it can be encoded")
}

/// The crate publishes no include path. `cargo metadata` would name it, but wants every
/// dev-dependency of the workspace downloaded, so this looks where Cargo unpacks crates.
fn sdk_source_dir() -> PathBuf {
    println!("cargo:rerun-if-env-changed=PERFETTO_SYS_SOURCE_DIR");
    if let Some(vendored) = env::var_os("PERFETTO_SYS_SOURCE_DIR") {
        return Path::new(&vendored).join("libperfetto_c");
    }
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .expect("Cargo has a home");
    fs::read_dir(cargo_home.join("registry/src"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|registry| registry.path().join(SDK_CRATE).join("libperfetto_c"))
        .find(|dir| dir.is_dir())
        .unwrap_or_else(|| panic!("set PERFETTO_SYS_SOURCE_DIR to the folder of {SDK_CRATE}"))
}

/// The crate's own header declares only the C ABI. The C++ declarations are the include-guarded
/// blocks of its amalgamated source.
fn lift_headers(source: &str) -> String {
    const GUARDS: [&str; 3] = [
        "#ifndef INCLUDE_PERFETTO_",
        "#ifndef PERFETTO_PROTOS_PROTOS_",
        "#ifndef GEN_BUILD_CONFIG_",
    ];
    let mut header = String::from("#pragma once\n#include \"perfetto_c.h\"\n");
    let mut depth = 0;
    for line in source.lines() {
        if depth == 0 && !GUARDS.iter().any(|guard| line.starts_with(guard)) {
            continue;
        }
        let directive = line.trim_start().strip_prefix('#').unwrap_or("").trim();
        depth += i32::from(directive.starts_with("if"));
        depth -= i32::from(directive.starts_with("endif"));
        header.push_str(line);
        header.push('\n');
    }
    header
}

/// A preload that brought the system's `libstdc++.so.6` would shadow the newer one that a conda
/// or wheel build of HIP needs.
fn link_cxx_runtime_statically(mut compiler: Command) {
    let answer = compiler.arg("-print-file-name=libstdc++.a").output();
    let archive = String::from_utf8(answer.expect("the C++ compiler runs").stdout);
    let archive = PathBuf::from(archive.expect("the path is text").trim());
    assert!(archive.is_absolute(), "install the static libstdc++.a");
    let dir = archive.parent().expect("a file has a folder");
    println!("cargo:rustc-link-search=native={}", dir.display());
    println!("cargo:rustc-link-lib=static:-bundle=stdc++");
}
