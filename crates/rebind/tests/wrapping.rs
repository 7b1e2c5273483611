//! Runs small C programs under the `preloaded` example. The checks are in the programs, in `c/`.

use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

#[derive(PartialEq)]
enum Install {
    AtStart,
    ByProgram,
}
use Install::{AtStart, ByProgram};

fn example(file: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.parent().unwrap().with_file_name("examples").join(file);
    assert!(
        path.exists(),
        "run `cargo build -p rocsys-rebind --examples`"
    );
    path
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{errors}",
        output.status
    );
    String::from_utf8(output.stdout).unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("private")).unwrap();
        Self(folder)
    }

    /// Holds `libone.so` and `libtwo.so` with a caller each, `libthree.so`, and a caller of none.
    fn with_libraries() -> Self {
        let folder = Self::new();
        folder
            .library("libone.so", "definer.c", "-DIDENTITY=1")
            .library("libtwo.so", "definer.c", "-DIDENTITY=2")
            .library("libthree.so", "definer.c", "-DIDENTITY=3")
            .library("libcallone.so", "caller.c", "-lone")
            .library("libcalltwo.so", "caller.c", "-ltwo")
            .library("libunlinked.so", "caller.c", "");
        folder
    }

    fn compile(&self, output: &str, source: &str, flags: &str) {
        succeed(
            Command::new("cc")
                .current_dir(&self.0)
                .arg(
                    Path::new(env!("CARGO_MANIFEST_DIR"))
                        .join("tests/c")
                        .join(source),
                )
                .args(["-Wall", "-Wextra", "-Werror", "-fPIC", "-o", output])
                .args(["-L.", "-Lprivate", "-Wl,-rpath,$ORIGIN,--no-as-needed"])
                .args(flags.split_whitespace())
                .args(["-ldl", "-pthread"]),
        );
    }

    fn library(&self, output: &str, source: &str, flags: &str) -> &Self {
        self.compile(output, source, &format!("-shared {flags}"));
        self
    }

    /// `scenario` is the name of one in `source`, followed by any compiler flags.
    fn run(&self, source: &str, scenario: &str, install: Install) {
        self.compile("program", source, &format!("-DSCENARIO_{scenario}"));
        let mut preload = example("libpreloaded.so").into_os_string();
        if self.0.path().join("libinterposer.so").exists() {
            preload.push(":./libinterposer.so");
        }
        succeed(
            Command::new("timeout")
                .current_dir(&self.0)
                .args(["60", "env"])
                .args((install == AtStart).then_some("HOOK_AT_START=1"))
                .arg(format!("LD_PRELOAD={}", preload.display()))
                .arg("./program"),
        );
    }
}

fn one(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.library("libone.so", "definer.c", &format!("-DIDENTITY=1 {flags}"));
    folder
}

/// `libcaller.so`, which calls from its constructor into a dependency in a folder of its own.
fn private_dependency(flags: &str) -> Folder {
    let folder = Folder::new();
    let caller = format!("-DCONSTRUCTOR -lone -Wl,-rpath,$ORIGIN/private {flags}");
    folder
        .library(
            "private/libone.so",
            "definer.c",
            &format!("-DIDENTITY=1 {flags}"),
        )
        .library("libcaller.so", "caller.c", &caller);
    folder
}

#[test]
fn bound_references_of_every_kind_are_rebound_and_stay_protected() {
    let folder = one("");
    for flags in [
        "-Wl,-z,lazy",
        "-Wl,-z,now,-z,relro",
        "-fno-plt",
        "-Wl,-z,norelro",
        "-no-pie",
    ] {
        folder.run("linked.c", &format!("references -lone {flags}"), ByProgram);
    }
}

#[test]
fn a_canonical_plt_address_leads_to_the_hook() {
    let scenario = "references -lone -fno-pic -no-pie";
    one("").run("linked.c", scenario, ByProgram);
}

#[test]
fn definitions_are_found_however_they_were_linked() {
    for flags in [
        "-DINDIRECT",
        "-Wl,--hash-style=sysv",
        "-Wl,-z,noseparate-code",
    ] {
        let folder = one(flags);
        folder.run("linked.c", "references -lone", ByProgram);
        folder.run("linked.c", "call -lone -DEXPECTED=1001", AtStart);
    }
}

#[test]
fn a_lazy_call_is_wrapped_from_the_first_time() {
    one("").run(
        "linked.c",
        "call -lone -Wl,-z,lazy -DEXPECTED=1001",
        AtStart,
    );
}

#[test]
fn an_alias_is_left_alone() {
    one("").run("linked.c", "alias -lone", ByProgram);
}

#[test]
fn each_symbol_version_reaches_its_own_function() {
    Folder::new().run("loading.c", "versions", AtStart);
}

#[test]
fn constructors_are_wrapped_at_start_and_in_private_libraries() {
    for flags in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let folder = private_dependency(flags);
        folder.run("linked.c", "constructor -lcaller", AtStart);
        folder.run("loading.c", "constructor -DEXPECTED=1001", AtStart);
    }
}

#[test]
fn libraries_without_start_files_are_wrapped_when_dlopen_returns() {
    private_dependency("-nostartfiles").run("loading.c", "constructor -DEXPECTED=1", AtStart);
}

#[test]
fn a_lookup_on_a_handle_is_wrapped() {
    one("").run("loading.c", "handle", AtStart);
}

#[test]
fn dlopen_and_dlsym_still_know_their_caller() {
    for flags in ["-lone", "-lone -nostartfiles"] {
        Folder::new()
            .library("private/libone.so", "definer.c", "-DIDENTITY=1")
            .library(
                "private/libtwo.so",
                "definer.c",
                "-DIDENTITY=2 -nostartfiles",
            )
            .library("private/libthree.so", "definer.c", "-DIDENTITY=3")
            .library("private/libopener.so", "opener.c", flags)
            .run("loading.c", "caller", AtStart);
    }
}

#[test]
fn rtld_next_finds_what_it_did_before() {
    one("").run("linked.c", "next -lone", AtStart);
}

#[test]
fn a_call_through_an_interposer_is_wrapped_once() {
    for next in ["-DNEXT=RTLD_NEXT", "-DNEXT=load(\"libone.so\",RTLD_LAZY)"] {
        one("")
            .library("libinterposer.so", "interposer.c", next)
            .run("linked.c", "call -lone -DEXPECTED=1101", AtStart);
    }
}

#[test]
fn dlerror_and_errno_are_kept() {
    one("").run("loading.c", "errors", ByProgram);
}

#[test]
fn an_absent_library_stays_absent() {
    Folder::with_libraries().run("loading.c", "absent", AtStart);
}

#[test]
fn each_caller_keeps_its_copy_and_surplus_copies_are_left_alone() {
    Folder::with_libraries()
        .library("libfour.so", "definer.c", "-DIDENTITY=4")
        .run("loading.c", "copies", AtStart);
}

#[test]
fn lazy_calls_follow_global_and_deep_binding() {
    Folder::with_libraries().run("loading.c", "scopes", AtStart);
}

#[test]
fn a_reloaded_library_is_wrapped_at_any_address() {
    Folder::with_libraries().run("loading.c", "reload", AtStart);
}

#[test]
fn threads_load_and_unload_during_and_after_installation() {
    Folder::with_libraries().run("loading.c", "threads", ByProgram);
}

#[test]
fn a_library_is_not_touched_while_another_thread_relocates_it() {
    one("")
        .library("libslow.so", "slow.c", "-lone -fno-plt -Wl,-z,now,-z,relro")
        .run("loading.c", "relocating -rdynamic", ByProgram);
}

#[test]
fn a_child_forked_during_a_scan_can_load_libraries() {
    Folder::with_libraries().run("loading.c", "fork", AtStart);
}

#[test]
fn a_listener_hears_of_old_new_and_reloaded_libraries() {
    Folder::with_libraries().run("loading.c", "listener", ByProgram);
}

#[test]
fn nothing_changes_until_a_table_is_installed() {
    Folder::with_libraries().run("loading.c", "inert", ByProgram);
}

#[test]
fn hooks_work_from_inside_an_executable() {
    for (flags, expected) in [
        ("-Wl,-z,now", "1001\n1001\n"),
        ("-nostartfiles", "1\n1001\n"),
    ] {
        let folder = private_dependency(flags);
        let library = folder.0.path().join("libcaller.so");
        assert_eq!(
            succeed(Command::new(example("embedded")).arg(library)),
            expected
        );
    }
}
