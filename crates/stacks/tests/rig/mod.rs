//! Builds the programs in `c/` and runs them under the `sampled` example.

use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::{fs, io, path::Path, process::Command};

use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rights {
    Own,
    Unprivileged,
    PerfDenied,
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::set_permissions(&folder.0, fs::Permissions::from_mode(0o777)).unwrap();
        let example = std::env::current_exe()
            .unwrap()
            .parent()
            .unwrap()
            .with_file_name("examples/libsampled.so");
        fs::copy(example, folder.0.path().join("libsampled.so"))
            .expect("run `cargo build --release -p rocsys-stacks --examples`");
        folder.compile("cc", "program.c", "-o program -pthread -ldl");
        folder
    }

    pub fn compile(&self, compiler: &str, source: &str, flags: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/c")
            .join(source);
        let flags = format!("-O2 -fomit-frame-pointer -Wall -Wextra -Werror {flags}");
        self.output(Command::new(compiler).arg(source).args(flags.split(' ')));
    }

    pub fn output(&self, command: &mut Command) -> String {
        let output = command.current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns what the program printed, and what the example wrote.
    pub fn sample(&self, scenario: &str, setting: &str, rights: Rights) -> (String, String) {
        let mut command = Command::new("./program");
        command.arg(scenario).envs([
            ("LD_PRELOAD", "./libsampled.so"),
            ("STACKS", setting),
            ("STACKS_OUTPUT", "samples"),
        ]);
        // SAFETY: the filter is installed by system calls alone, which is safe after a fork.
        unsafe {
            match rights {
                Rights::Unprivileged if libc::geteuid() == 0 => command.uid(65534).gid(65534),
                Rights::PerfDenied => command.pre_exec(deny_perf),
                _ => &mut command,
            }
        };
        let printed = self.output(&mut command);
        let path = self.0.path().join("samples");
        let written = fs::read_to_string(&path).unwrap();
        fs::remove_file(path).unwrap();
        (printed, written)
    }
}

/// As a container's default profile does.
fn deny_perf() -> io::Result<()> {
    use libc::*;
    let step = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open as u32, 1),
        step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM as u32, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0),
    ];
    let filter = sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: the filter outlives the call.
    let installed = unsafe {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0
    };
    installed.then_some(()).ok_or_else(io::Error::last_os_error)
}
