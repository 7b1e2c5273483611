//! The operating system, as a guest in someone else's process has to use it.

pub mod clock;
pub mod notice;
mod signal;
pub mod thread;

use std::{
    fs, io,
    panic::{self, AssertUnwindSafe},
    path::Path,
};

use rustix::process::{Resource, getrlimit};

pub use signal::Signal;

const PTHREAD_CANCEL_DISABLE: libc::c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
}

/// Runs slow work on one of the program's threads without its noticing: `errno` is kept, the
/// thread is not cancelled half-way, and a panic gives `None`.
pub fn shielded<T>(work: impl FnOnce() -> T) -> Option<T> {
    let mut cancel_state = 0;
    // SAFETY: both calls only touch state of the calling thread, through valid pointers.
    let errno = unsafe {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
        *libc::__errno_location()
    };
    let result = panic::catch_unwind(AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe {
        pthread_setcancelstate(cancel_state, &mut cancel_state);
        *libc::__errno_location() = errno;
    }
    result
}

/// Removes a folder so that a death half-way leaves no part of it under its name.
pub fn remove_folder(folder: &Path) {
    let doomed = folder.with_extension("gone");
    if fs::rename(folder, &doomed).is_ok() {
        let _ = fs::remove_dir_all(doomed);
    }
}

/// A file that grew past the process's limit would raise SIGXFSZ on the program's thread.
pub fn check_file_size(bytes: usize) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if limit < bytes as u64 => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(()),
    }
}
