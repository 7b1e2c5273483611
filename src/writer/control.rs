//! What the writer and the process's other threads tell each other. It takes no lock and no
//! allocation to ask for the end, since a signal handler may do so.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};

use crossbeam::queue::SegQueue;

use super::requests::Request;
use crate::{os::Signal, output::Bookmark, ring::Pool};

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Phase {
    Running,
    /// An `exec` is about to be tried.
    SealAsked,
    /// The trace is complete for now, and goes on if the `exec` fails.
    Sealed,
    EndAsked,
    Ended,
}

/// What the writer cannot do itself, having left the program's descriptors.
pub enum Errand {
    Say(String),
    /// Nothing is recorded, for this reason.
    Refuse(String),
}

#[derive(Default)]
pub struct Control {
    pub pool: Pool,
    phase: AtomicU8,
    pub errands: SegQueue<Errand>,
    pub(super) requests: SegQueue<Request>,
    /// There is an errand, or a new phase.
    pub news: Signal,
    written: AtomicU64,
    /// Events in the words that were freed.
    freed: AtomicU64,
}

impl Control {
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            ..Self::default()
        }
    }

    pub fn is(&self, phase: Phase) -> bool {
        self.phase.load(SeqCst) == phase as u8
    }

    /// Goes to a phase if the present one is among `from`.
    pub fn change(&self, from: &[Phase], to: Phase) -> bool {
        let step = |now| {
            from.iter()
                .any(|&phase| phase as u8 == now)
                .then_some(to as u8)
        };
        let changed = self.phase.fetch_update(SeqCst, SeqCst, step).is_ok();
        for signal in [&self.pool.work, &self.pool.relief, &self.news] {
            signal.notify();
        }
        changed
    }

    pub fn send(&self, errand: Errand) {
        self.errands.push(errand);
        self.news.notify();
    }

    pub(super) fn note_written(&self, bookmark: &Bookmark) {
        self.written.store(bookmark.written_events, SeqCst);
        self.pool.beat();
    }

    pub(super) fn note_freed(&self, bookmark: &Bookmark) {
        self.freed
            .store(bookmark.written_events + bookmark.lost_events, SeqCst);
        self.pool.relief.notify();
    }

    /// The events written and lost, for when the writer is stuck and cannot say.
    pub fn totals_while_stuck(&self) -> (u64, u64) {
        let produced = self.freed.load(SeqCst) + self.pool.unfreed_events() + self.pool.dropped();
        let written = self.written.load(SeqCst);
        (written, produced.saturating_sub(written))
    }
}
