//! The `merge` and `cut` commands. Each reads its input twice: `survey` learns about the processes,
//! and `writer` then copies the events that are wanted, on one clock and with distinct pids.

mod clocks;
pub mod cut;
mod encode;
mod fit;
pub mod merge;
mod stacks;
mod survey;
mod writer;

use rocsys_reader::Trace;
use std::path::{Path, PathBuf};

/// A bare name gets `.pftrace`, without which a folder would not give the file.
fn with_extension(mut output: PathBuf) -> PathBuf {
    if output.extension().is_none() && !output.is_dir() {
        output.set_extension("pftrace");
    }
    output
}

/// Whether one of the two commands made this file.
pub fn made(file: &Path) -> bool {
    Trace::open(&[file]).is_ok_and(|trace| trace.files.iter().all(|piece| piece.derived))
}
