//! The program's process. Whoever signals or waits for `run` is to notice no difference.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode, ExitStatus},
};

use libc::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, siginfo_t};
use rustix::process::{self as system, DumpableBehavior, Pid, Signal, WaitOptions};

use super::keeper::Keeper;
use crate::signals;

pub fn start(mut command: Command) -> io::Result<Pid> {
    let parent = system::getpid();
    let prepare = move || {
        // SIGKILL cannot be passed on, and it was meant for the program.
        system::set_parent_process_death_signal(Some(Signal::KILL))?;
        if system::getppid() != Some(parent) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        signals::restore();
        Ok(())
    };
    // SAFETY: `prepare` makes system calls only.
    let child = unsafe { command.pre_exec(prepare) }.spawn()?;
    Ok(Pid::from_child(&child))
}

/// Passes signals on to the program, and stops when it does, until it ends.
pub fn stand_in_for(program: Pid, keeper: &mut Keeper) -> io::Result<ExitStatus> {
    let mut job_is_stopping = false;
    loop {
        let Some(info) = signals::take(None, None) else {
            continue;
        };
        if info.si_signo != SIGCHLD {
            job_is_stopping |= matches!(info.si_signo, SIGTSTP | SIGTTIN | SIGTTOU);
            job_is_stopping &= info.si_signo != SIGCONT;
            pass_on(&info, program, keeper);
            continue;
        }
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        if let Some((_, status)) = system::waitpid(Some(program), options)? {
            match status.stopping_signal() {
                None => return Ok(ExitStatus::from_raw(status.as_raw())),
                // Whoever stopped just the program will continue just the program.
                Some(SIGSTOP) if !job_is_stopping => {}
                Some(signal) => signals::suffer(signal),
            }
        }
    }
}

fn pass_on(info: &siginfo_t, program: Pid, keeper: &mut Keeper) {
    let is_in_our_group = system::getpgid(Some(program)) == Ok(system::getpgrp());
    if keeper.also_got(info.si_signo) && is_in_our_group {
        return;
    }
    // SAFETY: a signal that a process sent has its pid there.
    let sender = (info.si_code <= libc::SI_USER).then(|| unsafe { info.si_pid() });
    let receiver = match sender == Some(program.as_raw_pid()) {
        true => system::getppid(),
        false => Some(program),
    };
    if let Some(receiver) = receiver {
        // SAFETY: the call takes no pointer. `Signal` has no safe form of the real-time signals.
        unsafe { libc::kill(receiver.as_raw_pid(), info.si_signo) };
    }
}

/// Dies of the signal that ended the program, or gives the status to exit with.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core of ours would overwrite the program's.
    let _ = system::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    signals::suffer(signal);
    // A container's first process is immune to its own signals.
    ExitCode::from(128 + signal as u8)
}
