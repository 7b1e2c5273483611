//! Streams the events of a trace, in bounded memory and on all cores.
//!
//! ```no_run
//! # fn main() -> Result<(), rocsys_reader::Error> {
//! let trace = rocsys_reader::Trace::open(&["traces/"])?;
//! let mut gpu_time = 0;
//! let outcome = trace.for_each(|batch| {
//!     for slice in batch.slices().filter(|slice| slice.category() == "kernel_dispatch") {
//!         gpu_time += slice.duration().unwrap_or(0);
//!     }
//! })?;
//! println!("{gpu_time} ns in {} processes", outcome.processes.len());
//! # Ok(()) }
//! ```
//!
//! `chunks` cuts the files at packet boundaries. On any thread, `decode` turns a chunk into a
//! [`Batch`]; within an epoch it takes over the names and the clock from the chunk before. Then, in
//! file order, `stitch` joins what crosses chunks: tracks, processes and open slices.

mod batch;
mod chunks;
mod decode;
mod error;
mod files;
pub mod limits;
mod pipeline;
mod process;
mod sequence;
mod stacks;
mod stitch;
mod tracks;
pub mod wire;

pub use batch::{Batch, Event, Flow, Kind, Slice, Value};
pub use error::{Damage, Error, Flaw};
pub use files::{DERIVED_MARK, Trace, TraceFile};
pub use pipeline::Turn;
pub use process::{Info, Outcome, Process};
pub use stacks::{Frame, Module, SAMPLE, Stack};
pub use tracks::Track;

/// The messages of `protos/trace.proto`.
pub mod proto {
    mod generated {
        include!(concat!(env!("OUT_DIR"), "/protos/mod.rs"));
    }
    pub use generated::trace::*;
}
