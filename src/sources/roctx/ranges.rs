//! Ranges. The end of one is recorded if and only if its beginning was.

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{Text, write};
use crate::{
    os::shielded,
    record::Kind,
    session::{self, Recorder},
};

const LEVELS_PER_WORD: u64 = u64::BITS as u64;
const STARTED_SLOTS: usize = 32;

/// How many threads may have a recorded range open. While none has, a pause leaves them all alone:
/// a range with no recorded one beneath it is known by its pop finding nothing.
static FOLLOWED: AtomicUsize = AtomicUsize::new(0);

struct Open {
    is_followed: Cell<bool>,
    depth: Cell<u64>,
    /// Whether each of the innermost pushes was recorded, the last in the lowest bit.
    recorded: Cell<u64>,
    /// Full words of such bits, for the levels further out.
    outer: Cell<Vec<u64>>,
    /// Some of the ranges that this thread has started, and whether each was recorded.
    started: [Cell<Option<(u64, bool)>>; STARTED_SLOTS],
}

thread_local! {
    // It has no destructor, because other destructors may still close ranges.
    static OPEN: ManuallyDrop<Open> = const { ManuallyDrop::new(Open {
        is_followed: Cell::new(false),
        depth: Cell::new(0),
        recorded: Cell::new(0),
        outer: Cell::new(Vec::new()),
        started: [const { Cell::new(None) }; STARTED_SLOTS],
    }) };
}

impl Open {
    #[inline(always)]
    fn push(&self, is_recorded: bool) {
        if !is_recorded && self.depth.get() == 0 {
            return self.follow(false);
        }
        self.follow(true);
        if starts_a_word(self.depth.replace(self.depth.get() + 1)) {
            self.with_outer(|outer| outer.push(self.recorded.get()));
        }
        self.recorded
            .set(self.recorded.get() << 1 | u64::from(is_recorded));
    }

    #[inline(always)]
    fn follow(&self, is_followed: bool) {
        match (self.is_followed.replace(is_followed), is_followed) {
            (false, true) => _ = FOLLOWED.fetch_add(1, Relaxed),
            (true, false) => _ = FOLLOWED.fetch_sub(1, Relaxed),
            _ => {}
        }
    }

    /// Whether there was a push, and it was recorded.
    #[inline(always)]
    fn pop(&self) -> bool {
        let Some(depth) = self.depth.get().checked_sub(1) else {
            return false;
        };
        self.depth.set(depth);
        let recorded = self.recorded.replace(self.recorded.get() >> 1);
        if starts_a_word(depth) {
            self.with_outer(|outer| self.recorded.set(outer.pop().unwrap_or(0)));
        }
        recorded & 1 == 1
    }

    #[cold]
    #[inline(never)]
    fn with_outer(&self, change: impl FnOnce(&mut Vec<u64>)) {
        let mut outer = self.outer.take();
        shielded(|| change(&mut outer));
        self.outer.set(outer);
    }

    fn slot(&self, key: u64) -> &Cell<Option<(u64, bool)>> {
        &self.started[key as usize % STARTED_SLOTS]
    }
}

fn starts_a_word(depth: u64) -> bool {
    depth >= LEVELS_PER_WORD && depth.is_multiple_of(LEVELS_PER_WORD)
}

/// A child's trace has none of its parent's open ranges.
pub fn forget_in_children() {
    extern "C" fn forget() {
        OPEN.with(|open| {
            open.depth.set(0);
            open.started.iter().for_each(|slot| slot.set(None));
        });
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(forget)) };
}

#[inline]
pub fn push(text: Text) {
    let is_recorded = session::is_recording();
    if is_recorded || FOLLOWED.load(Relaxed) > 0 {
        OPEN.with(|open| open.push(is_recorded));
    }
    if is_recorded {
        write(Kind::Push, &[], text);
    }
}

#[inline]
pub fn pop() {
    if FOLLOWED.load(Relaxed) > 0 && OPEN.with(|open| open.pop()) {
        Recorder::current().write_words(Kind::Pop, 0, &[]);
    }
}

/// Each ROCTx library counts its ids from 1.
fn key(copy: usize, id: u64) -> u64 {
    id ^ (copy as u64).rotate_right(2)
}

pub fn start(copy: usize, id: u64, text: Text) {
    let (key, is_recorded) = (key(copy, id), session::is_recording());
    OPEN.with(|open| open.slot(key).set(Some((key, is_recorded))));
    if is_recorded {
        write(Kind::RangeStart, &[key], text);
    }
}

pub fn stop(copy: usize, id: u64) {
    let key = key(copy, id);
    match OPEN.with(|open| open.slot(key).get()) {
        Some((own, true)) if own == key => {
            Recorder::current().write_words(Kind::RangeStop, 0, &[key]);
        }
        Some((own, false)) if own == key => {}
        // Another thread may have started it. The timeline ignores a range that it does not know.
        _ if session::is_started() => _ = session::write_ordered(Kind::RangeStop, &[key]),
        _ => {}
    }
}
