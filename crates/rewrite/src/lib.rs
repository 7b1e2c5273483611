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
use std::path::Path;

/// Whether one of the two commands made this file.
pub fn made(file: &Path) -> bool {
    Trace::open(&[file]).is_ok_and(|trace| trace.files.iter().all(|piece| piece.derived))
}
