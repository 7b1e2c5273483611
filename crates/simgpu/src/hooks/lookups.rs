//! Hooks that only change the path.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, PATH_MAX};

use super::{as_path, export, next, redirected};
use crate::sysfs::paths;

export! {
    access => (path: *const c_char, mode: c_int) -> c_int {
        redirected(path, |path| next::access(path, mode))
    }
    eaccess, euidaccess => (path: *const c_char, mode: c_int) -> c_int {
        redirected(path, |path| next::euidaccess(path, mode))
    }
    faccessat => (dir: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int {
        redirected(path, |path| next::faccessat(dir, path, mode, flags))
    }
    fstatat, fstatat64 => (dir: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int) -> c_int {
        redirected(path, |path| next::fstatat(dir, path, out, flags))
    }
    stat, stat64 => (path: *const c_char, out: *mut libc::stat) -> c_int {
        fstatat(AT_FDCWD, path, out, 0)
    }
    lstat, lstat64 => (path: *const c_char, out: *mut libc::stat) -> c_int {
        fstatat(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW)
    }
    // What `stat` and `lstat` compile to before glibc 2.33, as in conda's packages.
    __xstat, __xstat64 => (_version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int {
        stat(path, out)
    }
    __lxstat, __lxstat64 => (_version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int {
        lstat(path, out)
    }
    statx => (dir: c_int, path: *const c_char, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int {
        redirected(path, |path| next::statx(dir, path, flags, mask, out))
    }
    opendir => (path: *const c_char) -> *mut libc::DIR {
        redirected(path, |path| next::opendir(path))
    }
    scandir, scandir64 => (path: *const c_char, out: *mut c_void, keep: *mut c_void, order: *mut c_void) -> c_int {
        redirected(path, |path| next::scandir(path, out, keep, order))
    }
    readlinkat => (dir: c_int, path: *const c_char, out: *mut c_char, size: usize) -> isize {
        redirected(path, |path| next::readlinkat(dir, path, out, size))
    }
    readlink => (path: *const c_char, out: *mut c_char, size: usize) -> isize {
        readlinkat(AT_FDCWD, path, out, size)
    }
    // `realpath` has two versions, and `dlsym` may find the one that refuses a null buffer.
    realpath => (path: *const c_char, out: *mut c_char) -> *mut c_char {
        __realpath_chk(path, out, PATH_MAX as usize)
    }
    __realpath_chk => (path: *const c_char, out: *mut c_char, size: usize) -> *mut c_char {
        redirected(path, |stand_in| {
            let resolved = next::__realpath_chk(stand_in, out, size);
            if let Some(found) = as_path(resolved).filter(|_| stand_in != path) {
                let (hidden, length) = (paths::hidden_prefix(found), found.as_os_str().len());
                ptr::copy(resolved.add(hidden), resolved, length - hidden + 1);
            }
            resolved
        })
    }
}
