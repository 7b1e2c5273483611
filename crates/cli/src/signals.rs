//! Signals are never handled here: all are blocked, and taken one at a time.

use std::{ffi::c_int, mem, ptr, sync::OnceLock, time::Duration};

use libc::{sighandler_t, siginfo_t, sigset_t};

/// What the command was started with, and the program would have been.
struct Inherited {
    mask: sigset_t,
    /// Rust's runtime changes the one, and `hold_all` the other.
    actions: [(c_int, sighandler_t); 2],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[ctor::ctor(unsafe)]
fn remember() {
    // SAFETY: zeroes are valid for both C structures, and these calls only fill them in.
    INHERITED.get_or_init(|| unsafe {
        let mut mask = mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
        let actions = [libc::SIGPIPE, libc::SIGCHLD].map(|signal| {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            (signal, action.sa_sigaction)
        });
        Inherited { mask, actions }
    });
}

/// Goes back to the inherited mask and actions. It is safe between `fork` and `exec`.
pub fn restore() {
    if let Some(Inherited { mask, actions }) = INHERITED.get() {
        // SAFETY: an inherited action is "default" or "ignore", and the mask is valid.
        unsafe {
            for (signal, action) in actions {
                libc::signal(*signal, *action);
            }
            libc::sigprocmask(libc::SIG_SETMASK, mask, ptr::null_mut());
        }
    }
}

/// That one signal, or else all.
fn set_of(signal: Option<c_int>) -> sigset_t {
    // SAFETY: zeroes are the empty set.
    unsafe {
        let mut set = mem::zeroed();
        match signal {
            Some(signal) => libc::sigaddset(&mut set, signal),
            None => libc::sigfillset(&mut set),
        };
        set
    }
}

pub fn hold_all() {
    // SAFETY: the set is valid. With SIGCHLD ignored, the program's exit status would be lost.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &set_of(None), ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// Takes a held signal, that one or else any. `None` if the wait runs out or is interrupted.
pub fn take(signal: Option<c_int>, patience: Option<Duration>) -> Option<siginfo_t> {
    let patience = patience.map(|time| libc::timespec {
        tv_sec: time.as_secs().cast_signed(),
        tv_nsec: time.subsec_nanos().into(),
    });
    let patience = patience.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: zeroes are a valid `siginfo_t`, and each pointer is valid or may be null.
    unsafe {
        let mut info = mem::zeroed();
        (libc::sigtimedwait(&set_of(signal), &mut info, patience) > 0).then_some(info)
    }
}

/// Lets a signal do to this process what it does by default.
pub fn suffer(signal: c_int) {
    // SAFETY: the set is valid, and no handler is involved.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::kill(libc::getpid(), signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(Some(signal)), ptr::null_mut());
    }
    hold_all();
}

/// Returns when the user asks this process to end. All signals must be held.
pub fn await_interrupt() {
    loop {
        match take(None, None).map(|info| info.si_signo) {
            Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT) => return,
            Some(libc::SIGTSTP) => suffer(libc::SIGTSTP),
            _ => {}
        }
    }
}
