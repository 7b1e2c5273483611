//! The tracer's lines on the program's stderr.

use std::{fmt::Display, sync::OnceLock};

use rustix::{fs::fstat, io::write, stdio::stderr};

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
        let _ = write(stderr(), line.as_bytes());
    }
}
