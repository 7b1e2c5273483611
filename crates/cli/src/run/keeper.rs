//! A second process beside the program, for two things that `run` cannot do itself.
//!
//! Nothing in a signal says whether it went to `run` alone or to the whole job, as those of a
//! terminal, `timeout` or Slurm do. If the keeper got it too, then so did the program.
//!
//! And if `run` is killed, the keeper recovers the traces and removes the notes.

use std::{
    env,
    ffi::c_int,
    fs,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};

use super::notes::{self, Mailbox};
use crate::signals;

pub const SUBCOMMAND: &str = "keep";
/// Neither its name nor its arguments match a `pkill` that is aimed at `run`.
const NAME: &str = "trace-keeper";
const NOTES_VARIABLE: &str = "KEEPER_NOTES";
const RECOVERY_VARIABLE: &str = "KEEPER_RECOVERY";

/// Slurm signals a job's processes one by one.
const SIGNAL_SPREAD: Duration = Duration::from_millis(20);
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);
/// A killed process can take long to give back its memory, and nobody waits for the keeper.
const GRACE: Duration = Duration::from_secs(5);

pub struct Keeper {
    process: Child,
    line: UnixStream,
    questions: u8,
}

impl Keeper {
    /// Call it with all signals held, which the keeper inherits.
    pub fn start(mailbox: &Mailbox, recovery_dir: &Path) -> Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(ANSWER_PATIENCE))?;
        let process = Command::new("/proc/self/exe")
            .arg0(NAME)
            .arg(SUBCOMMAND)
            .env_remove("LD_PRELOAD")
            .env(NOTES_VARIABLE, mailbox.path())
            .env(RECOVERY_VARIABLE, recovery_dir)
            .stdin(OwnedFd::from(far_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start a process")?;
        Ok(Self {
            process,
            line,
            questions: 0,
        })
    }

    pub fn also_got(&mut self, signal: c_int) -> bool {
        self.questions = self.questions.wrapping_add(1);
        let mut ask = || {
            self.line.write_all(&[self.questions, signal as u8])?;
            // An answer that came too late for an earlier question is passed over.
            loop {
                let mut answer = [0; 2];
                self.line.read_exact(&mut answer)?;
                if answer[0] == self.questions {
                    return io::Result::Ok(answer[1] != 0);
                }
            }
        };
        ask().unwrap_or(false)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn main() -> Result<ExitCode> {
    let folder = |variable| {
        let folder = env::var_os(variable).map(PathBuf::from);
        folder.context("only `run` starts this")
    };
    let (notes, recovery_dir) = (folder(NOTES_VARIABLE)?, folder(RECOVERY_VARIABLE)?);
    let _ = fs::write("/proc/self/comm", NAME);
    // SAFETY: nothing here owns these descriptors. Someone may wait for one of them to close.
    unsafe { libc::syscall(libc::SYS_close_range, 3, c_int::MAX, 0) };

    let mut line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut question = [0; 2];
    while line.read_exact(&mut question).is_ok() {
        let [number, signal] = question;
        let got = signals::take(Some(signal.into()), Some(SIGNAL_SPREAD)).is_some();
        let _ = line.write_all(&[number, got.into()]);
    }
    notes::settle(&notes, &recovery_dir, GRACE);
    fs::remove_dir_all(notes)?;
    Ok(ExitCode::SUCCESS)
}
