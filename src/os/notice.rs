//! The tracer's lines on the program's stderr.

use std::{fmt::Display, mem::MaybeUninit, ptr, sync::OnceLock};

use rustix::{
    fs::fstat,
    io::{Errno, write},
    stdio::stderr,
};

use super::thread::with_signals_blocked;

/// A device and an inode.
pub type FileId = (u64, u64);

static FIRST_STDERR: OnceLock<Option<FileId>> = OnceLock::new();

pub fn stderr_id() -> Option<FileId> {
    fstat(stderr()).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

/// Notes which file stderr is before the program can change it.
pub fn remember_stderr() {
    FIRST_STDERR.get_or_init(stderr_id);
}

/// Writes one line, unless descriptor 2 has become another file: that may be the program's data.
pub fn say(message: impl Display) {
    if *FIRST_STDERR.get_or_init(stderr_id) == stderr_id() {
        let line = format!("rocsys-perfetto: {message}\n");
        with_signals_blocked(|| match write(stderr(), line.as_bytes()) {
            Err(Errno::PIPE) => discard_pending(libc::SIGPIPE),
            Err(Errno::FBIG) => discard_pending(libc::SIGXFSZ),
            _ => {}
        });
    }
}

/// The signal that comes with a failed write would end the program.
fn discard_pending(signal: libc::c_int) {
    let mut set = MaybeUninit::uninit();
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the set is filled before it is read.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), signal);
        libc::sigtimedwait(set.as_ptr(), ptr::null_mut(), &at_once);
    }
}
