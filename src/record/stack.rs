//! Samples of call stacks, of a thread or of anything else that can pass for one.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Body, Kind};

/// A sample that stands for more periods takes several records.
pub const MAX_WEIGHT: u32 = 256;

/// An instruction, or a label that groups the stacks above it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub module: Module,
    /// As `addr2line` takes it.
    pub address: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    pub build_id: Vec<u8>,
}

/// What comes before a sample's frames.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Sample {
    /// `CLOCK_BOOTTIME`.
    pub ns: u64,
    pub period_ns: u64,
    pub tid: u32,
    /// How many periods it stands for, the last of which ends at `ns`.
    pub weight: u32,
}

/// A thread that has samples.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SampledThread {
    pub tid: u64,
    /// Padded with zeros.
    pub name: [u8; 16],
    /// Nanoseconds of CPU time, page faults, context switches and bytes of peak memory. Each may
    /// be [`ABSENT`](super::ABSENT).
    pub usage: [u64; 4],
}

impl Body for SampledThread {
    const KIND: Kind = Kind::SampledThread;
}
