//! Hooks that open and use the device nodes and the sensors.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::path::Path;
use std::{io, ptr};

use libc::{AT_FDCWD, SEEK_SET};

use super::{as_path, export, fail, next, redirected};
use crate::driver;
use crate::sysfs::{paths, telemetry};

/// Opens `path` if there is more to it than a file in the tree.
fn open_simulated(path: &Path) -> Option<io::Result<File>> {
    let stored = paths::redirect(path)?;
    driver::open(path, &stored).or_else(|| telemetry::open(path, &stored))
}

export! {
    openat, openat64 => (dir: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        match as_path(path).and_then(open_simulated) {
            Some(opened) => opened.map_or_else(fail, File::into_raw_fd),
            None => redirected(path, |path| next::openat(dir, path, flags, mode)),
        }
    }
    open, open64 => (path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        openat(AT_FDCWD, path, flags, mode)
    }
    __open_2, __open64_2 => (path: *const c_char, flags: c_int) -> c_int {
        openat(AT_FDCWD, path, flags, 0)
    }
    __openat_2, __openat64_2 => (dir: c_int, path: *const c_char, flags: c_int) -> c_int {
        openat(dir, path, flags, 0)
    }
    fopen, fopen64 => (path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
        match as_path(path).and_then(open_simulated) {
            Some(Ok(file)) => libc::fdopen(file.into_raw_fd(), mode),
            Some(Err(error)) => {
                fail(error);
                ptr::null_mut()
            }
            None => redirected(path, |path| next::fopen(path, mode)),
        }
    }
    pread, pread64 => (fd: c_int, out: *mut c_void, size: usize, offset: i64) -> isize {
        if offset == 0 && let Err(error) = telemetry::renew(fd) {
            return fail(error) as isize;
        }
        next::pread(fd, out, size, offset)
    }
    lseek, lseek64 => (fd: c_int, offset: i64, whence: c_int) -> i64 {
        if (offset, whence) == (0, SEEK_SET) && let Err(error) = telemetry::renew(fd) {
            return fail(error).into();
        }
        next::lseek(fd, offset, whence)
    }
    ioctl => (fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        match driver::ioctl(fd, request, argument) {
            Some(answer) => answer.map_or_else(fail, |()| 0),
            None => next::ioctl(fd, request, argument),
        }
    }
}
