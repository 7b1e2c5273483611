//! What sources tell the timeline.
//!
//! A record is a run of 64-bit words: a header, a raw clock tick, then a body. Records are also
//! what a killed process leaves behind, so a change to any layout here is a change of the recovery
//! format.

mod definition;
mod function;
mod measurement;
mod stack;
mod work;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

pub use definition::*;
pub use function::*;
pub use measurement::*;
pub use stack::*;
pub use work::*;

/// The header and the tick.
pub const PREFIX_WORDS: usize = 2;
/// Longer text from the program is cut.
pub const MAX_TEXT_BYTES: usize = 16 << 10;

/// What a record is, with what its tag and body hold. 0 is the ring's own.
#[derive(Clone, Copy, Debug, PartialEq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    /// A call starts. Tag: a [`CallTag`]. Body: the correlation id, a word for each parameter,
    /// then the bytes of its text parameters.
    Begin = 1,
    /// The innermost call returns. Body: a word for each of the function's results.
    End,
    /// A ROCTx range opens on this thread. Tag: the text's length. Body: the text.
    Push,
    Pop,
    /// As `Push`, for a mark.
    Mark,
    /// As `Push`, with the range's id before the text.
    RangeStart,
    /// Body: the range's id. A thread that did not start the range uses the ordered ring.
    RangeStop,
    KernelLaunch,
    CopyLaunch,
    GraphLaunch,
    /// What the launch just before it serves.
    Collective,
    Completion,
    Executing,
    /// Tag: a gauge's id. Body: the bits of an `f64`.
    Gauge,
    /// Whose records follow. As `Push`, with the thread's id before its name.
    Thread,
    /// The thread waited for the writer until now. Body: the tick at which it began to.
    Stall,
    /// Records were dropped until now. Body: the tick of the first, and how many were events.
    Lost,
    /// Tag: a length. Body: a [`Definition`] in MessagePack.
    Definition,
    /// As `Mark`, with two words before the text: a flow's id, and 1 if the flow ends here.
    FlowMark,
    /// Tag: the length of the frames' ids in bytes. Body: a [`Sample`], then those, root first.
    Sample,
    SampledThread,
    /// Tag: how many samples found no room in a sampler's own buffers.
    SamplesLost,
    /// A kernel has ended, and its `Measured` will follow. Body: its start and its agent.
    Measuring,
    /// Tag: a length. Body: as `Measuring`, then a [`Measurement`] in MessagePack.
    Measured,
    /// Tag: the id of a [`Site`]. Body: the time in `CLOCK_BOOTTIME`.
    PcSample,
}

impl Kind {
    /// Whether it counts towards the events written and lost.
    pub fn is_event(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Begin | Push | Mark | FlowMark | RangeStart | Completion | Sample
        )
    }

    #[inline(always)]
    pub fn header(self, tag: u32, body_words: usize) -> u64 {
        self as u64 | (body_words as u64) << 8 | u64::from(tag) << 32
    }
}

/// A body of fixed layout.
pub trait Body: FromBytes + IntoBytes + Immutable + KnownLayout + Sized {
    const KIND: Kind;
    const WORDS: usize = size_of::<Self>() / 8;
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub kind: Kind,
    pub tag: u32,
    pub tick: u64,
    pub body: &'a [u64],
}

impl<'a> Record<'a> {
    /// The record that `words` start with, if they start with a whole one.
    #[inline(always)]
    pub fn parse(words: &'a [u64]) -> Option<Self> {
        let ([header, tick], rest) = words.split_first_chunk()?;
        Some(Self {
            kind: Kind::try_read_from_bytes(&[*header as u8]).ok()?,
            tag: (header >> 32) as u32,
            tick: *tick,
            body: rest.get(..(*header as u32 >> 8) as usize)?,
        })
    }

    pub fn words(&self) -> usize {
        PREFIX_WORDS + self.body.len()
    }

    pub fn fixed<B: Body>(&self) -> Option<&'a B> {
        B::ref_from_bytes(self.body.as_bytes()).ok()
    }

    /// The bytes after `skipped` words, whose length is the tag.
    pub fn bytes_after(&self, skipped: usize) -> Option<&'a [u8]> {
        self.body
            .get(skipped..)?
            .as_bytes()
            .get(..self.tag as usize)
    }
}
