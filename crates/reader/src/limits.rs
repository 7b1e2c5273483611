//! The bounds on what is read. They keep memory bounded whatever a file holds.

use std::fmt;

/// Bytes in one packet, both as stored and inflated.
pub const PACKET_BYTES: usize = 32 << 20;
/// Bytes of interned text that are live at once.
pub const INTERNED_BYTES: usize = 256 << 20;
/// Bytes held for slices that have begun and not yet ended.
pub const OPEN_BYTES: usize = 256 << 20;
/// Bytes held for the descriptions of tracks and processes.
pub const TRACK_BYTES: usize = 512 << 20;
/// Levels of tracks beneath one another.
pub const TRACK_DEPTH: usize = 32;
/// Events at or after this time (146 years, in nanoseconds) are skipped, so sums of times fit.
pub const TIME: u64 = 1 << 62;

/// A bound that an input passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Packet,
    NestedCompression,
    Interned,
    Open,
    Tracks,
    TrackDepth,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, bytes) = match self {
            Self::NestedCompression => return write!(f, "compressed packets inside one another"),
            Self::TrackDepth => return write!(f, "tracks nested more than {TRACK_DEPTH} deep"),
            Self::Packet => ("a packet", PACKET_BYTES),
            Self::Interned => ("interned text", INTERNED_BYTES),
            Self::Open => ("open slices", OPEN_BYTES),
            Self::Tracks => ("track descriptions", TRACK_BYTES),
        };
        write!(f, "{what} of more than {} MiB", bytes >> 20)
    }
}
