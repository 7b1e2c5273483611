//! Whether sources should record right now. Asking costs one load.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::thread::gettid;

use crate::record::Definition;

/// Not armed, refused, or ended.
const OFF: u32 = 1;
/// The process is exiting: only work that was launched before is still taken.
const ENDING: u32 = 2;
const PAUSED: u32 = 4;
/// The higher bits count the paused threads.
const ONE_PAUSED_THREAD: u32 = 8;

static GATE: AtomicU32 = AtomicU32::new(OFF);
static PAUSED_THREADS: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];

/// Whether this thread should record new events.
#[inline(always)]
pub fn is_recording() -> bool {
    match GATE.load(Relaxed) {
        0 => true,
        gate => gate.is_multiple_of(ONE_PAUSED_THREAD) && this_thread_is_not_paused(),
    }
}

#[cold]
fn this_thread_is_not_paused() -> bool {
    let tid = super::Recorder::current().tid();
    PAUSED_THREADS
        .iter()
        .all(|paused| paused.load(Relaxed) != tid)
}

/// Whether definitions and the completions of earlier work are taken, as they are in a pause.
#[inline(always)]
pub fn is_live() -> bool {
    GATE.load(Relaxed) & OFF == 0
}

pub(super) fn is_paused() -> bool {
    GATE.load(Relaxed) & PAUSED != 0
}

/// Pauses or resumes the whole process.
pub fn set_paused(paused: bool) {
    let before = match paused {
        true => GATE.fetch_or(PAUSED, Relaxed),
        false => GATE.fetch_and(!PAUSED, Relaxed),
    };
    if paused != (before & PAUSED != 0) {
        super::define_if_started(&Definition::Paused(paused));
    }
}

/// Pauses or resumes one thread. False if too many are paused already.
pub fn set_thread_paused(tid: u32, paused: bool) -> bool {
    let swap = |from, to| {
        PAUSED_THREADS
            .iter()
            .any(|slot| slot.compare_exchange(from, to, Relaxed, Relaxed).is_ok())
    };
    if tid == 0 {
        return false;
    }
    if !paused && swap(tid, 0) {
        GATE.fetch_sub(ONE_PAUSED_THREAD, Relaxed);
    } else if paused && !swap(tid, tid) {
        if !swap(0, tid) {
            return false;
        }
        GATE.fetch_add(ONE_PAUSED_THREAD, Relaxed);
    }
    true
}

pub(super) fn open() {
    GATE.fetch_and(!OFF, Relaxed);
}

pub(super) fn start_ending() {
    GATE.fetch_or(ENDING, Relaxed);
}

pub(super) fn close() {
    GATE.fetch_or(OFF, Relaxed);
}

/// A forked child has none of the paused threads.
pub(super) fn forget_threads() {
    GATE.fetch_and(ONE_PAUSED_THREAD - 1, Relaxed);
    PAUSED_THREADS
        .iter()
        .for_each(|slot| slot.store(0, Relaxed));
}

pub(super) fn own_tid() -> u32 {
    gettid().as_raw_nonzero().get() as u32
}
