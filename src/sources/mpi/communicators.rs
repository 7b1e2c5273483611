//! Communicators, and the counts by which all their members number calls and messages alike.
//! A window or a file is one too, with the members of the communicator that it was made on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::{
    abi::Abi,
    call::{Call, Labels, unless_negative},
    map::{Handles, Map},
    table::Arg,
};
use crate::record::ABSENT;

pub static KNOWN: Handles<Arc<Communicator>> = Handles::new();
/// Whether several threads may be in MPI at once.
pub static IS_THREADED: AtomicBool = AtomicBool::new(true);

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub rank: u32,
    pub size: u32,
    /// The size of an intercommunicator's other group.
    pub remote_size: Option<u32>,
    /// The trace numbers an intercommunicator's ranks through both groups, to tell them apart.
    pub first_local: u32,
    pub first_peer: u32,
    /// The neighbours in a topology.
    pub sources: u32,
    pub destinations: u32,
}

pub struct Communicator {
    /// `ABSENT` if the members cannot agree on one.
    pub id: u64,
    pub shape: Shape,
    collectives: AtomicU64,
    messages: Map<AtomicU64>,
    /// The receives under way that are numbered only when they complete.
    pub unnumbered: AtomicU64,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Out = 2,
    In = 3,
}

/// The communicator, window or file of a call. Another thread may free it once MPI has the call,
/// so clone it to use it after that.
#[inline(always)]
pub fn of<'a>(call: &'a Call, abi: &Abi) -> Option<&'a Arc<Communicator>> {
    let comm = call.word(Arg::Comm).map(|word| abi.handle(word));
    // SAFETY: a program must not free a handle that it is passing to MPI.
    unsafe { KNOWN.get(comm.or_else(|| call.word(Arg::File))?) }
}

/// The labels of a call that names a rank, whether or not its communicator is known.
#[inline(always)]
pub fn labels(comm: Option<&Arc<Communicator>>, peer: i32, tag: i32) -> Labels {
    let mut labels = Labels {
        peer: unless_negative(peer),
        tag: unless_negative(tag),
        ..Labels::NONE
    };
    if let Some(comm) = comm {
        let shape = &comm.shape;
        labels.comm = comm.id;
        labels.ranks = (shape.size + shape.remote_size.unwrap_or(0)).into();
        labels.rank = (shape.first_local + shape.rank).into();
        labels.peer = labels.peer.saturating_add(shape.first_peer.into());
    }
    labels
}

/// Adds one without a locked instruction, and returns the count before.
#[inline(always)]
fn count_alone(count: &AtomicU64) -> u64 {
    let before = count.load(Relaxed);
    count.store(before + 1, Relaxed);
    before
}

impl Communicator {
    pub fn new(id: u64, shape: Shape) -> Arc<Self> {
        Arc::new(Self {
            id,
            shape,
            collectives: 0.into(),
            messages: Map::new(),
            unnumbered: 0.into(),
        })
    }

    /// MPI has the members make their collective calls one at a time, and in the same order.
    #[inline(always)]
    pub fn next_collective(&self) -> u64 {
        count_alone(&self.collectives)
    }

    /// For a call that failed.
    pub fn take_back_collective(&self) {
        self.collectives.fetch_sub(1, Relaxed);
    }

    #[inline(always)]
    pub fn next_message(&self, direction: Direction, peer: i32, tag: i32) -> u64 {
        let count = self.message_count(direction, peer, tag);
        count.map_or(ABSENT, |count| match IS_THREADED.load(Relaxed) {
            true => count.fetch_add(1, Relaxed),
            false => count_alone(count),
        })
    }

    /// For a message that was numbered, and then failed or was cancelled.
    #[cold]
    pub fn take_back_message(&self, direction: Direction, peer: i32, tag: i32) {
        if let Some(count) = self.message_count(direction, peer, tag) {
            count.fetch_sub(1, Relaxed);
        }
    }

    #[inline(always)]
    fn message_count(&self, direction: Direction, peer: i32, tag: i32) -> Option<&AtomicU64> {
        let (peer, tag) = (u64::try_from(peer).ok()?, u64::try_from(tag).ok()?);
        self.messages
            .get_or_add((direction as u64) << 62 | peer << 31 | tag)
    }
}
