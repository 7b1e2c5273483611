//! Whether sources should record right now. Asking costs one load.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::thread::gettid;

use super::schedule;
use crate::record::Definition;

/// Not armed, refused, or ended.
const OFF: u32 = 1;
/// The process is exiting: only work that was launched before is still taken.
const ENDING: u32 = 2;
const PAUSED: u32 = 4;
/// The program has completed its trace, and may start another.
const STOPPED: u32 = 8;
/// The process has turned out to have a rank that does not record.
const LEFT_OUT: u32 = 16;
/// No thread waits for the edges of the schedule.
const CLOCKED: u32 = 32;
/// The higher bits count the paused threads.
const ONE_PAUSED_THREAD: u32 = 64;

static GATE: AtomicU32 = AtomicU32::new(OFF);
static PAUSED_THREADS: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];

/// Whether this thread should record new events.
#[inline(always)]
pub fn is_recording() -> bool {
    match GATE.load(Relaxed) {
        0 => true,
        gate if gate & CLOCKED != 0 => is_recording_by_the_clock(),
        gate => gate.is_multiple_of(ONE_PAUSED_THREAD) && this_thread_is_not_paused(),
    }
}

#[cold]
fn is_recording_by_the_clock() -> bool {
    schedule::catch_up();
    match GATE.load(Relaxed) & !CLOCKED {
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

pub(super) fn is_stopped() -> bool {
    GATE.load(Relaxed) & STOPPED != 0
}

pub(super) fn is_left_out() -> bool {
    GATE.load(Relaxed) & LEFT_OUT != 0
}

/// Whether that changed it.
fn set(bit: u32, on: bool) -> bool {
    let before = match on {
        true => GATE.fetch_or(bit, Relaxed),
        false => GATE.fetch_and(!bit, Relaxed),
    };
    on != (before & bit != 0)
}

pub(super) fn set_stopped(stopped: bool) {
    set(STOPPED, stopped);
}

pub(super) fn set_clocked(clocked: bool) {
    set(CLOCKED, clocked);
}

pub(super) fn leave_out() {
    set(LEFT_OUT, true);
}

pub(super) fn set_paused(paused: bool) {
    if !is_left_out() && set(PAUSED, paused) {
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
