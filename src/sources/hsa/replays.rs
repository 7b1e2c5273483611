//! Puts right how HIP 6.2 and 6.3 collect the times of a graph's kernels.
//!
//! They append each time to the replay's list as they fetch it from ROCr: a launching thread does
//! when it reuses a signal, and the thread that reports the replay does the rest. That thread
//! starts with the closing barrier, whose time is appended too. This has two effects.
//!
//! - No lock orders that append with the launching thread's, and together they corrupt the heap.
//!   So threads take turns here, each from its fetch until it is past the append.
//! - The later kernels are reported with the time before their own, and the last time is dropped.

use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use crossbeam::utils::Backoff;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::stamps::Span;
use crate::{os::shielded, session::Recorder};

/// More than a queue holds. Only replays that HIP never reports as a whole stay that long.
const MAX_REPLAYS: usize = 1 << 14;
/// An append takes far less CPU time than this, even one that allocates.
const APPEND_NS: u64 = 100_000;

/// A replay goes by the correlation id of its launch.
type Id = u64;

#[derive(Clone, Copy, PartialEq)]
struct Turn {
    tid: u32,
    /// Tells one turn of a thread from its next.
    fetched: Span,
}

#[derive(Default)]
struct Replay {
    turn: Option<Turn>,
    last_fetched: Option<Span>,
    /// A time that was fetched before an earlier one, and those fetched since.
    displaced: VecDeque<Span>,
}

struct Replays {
    by_id: FxHashMap<Id, Replay>,
    /// The latest launches, in their order.
    latest: VecDeque<Id>,
    /// For each signal whose time is yet to be fetched.
    of_signal: FxHashMap<u64, Id>,
}

static REPLAYS: Mutex<Replays> = Mutex::new(Replays {
    by_id: FxHashMap::with_hasher(FxBuildHasher),
    latest: VecDeque::new(),
    of_signal: FxHashMap::with_hasher(FxBuildHasher),
});
static ANY_LAUNCH: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LAUNCHING: Cell<Option<Id>> = const { Cell::new(None) };
    static HELD: Cell<Option<(Id, Turn)>> = const { Cell::new(None) };
    static REPORTING: Cell<Id> = const { Cell::new(0) };
}

fn lock() -> MutexGuard<'static, Replays> {
    REPLAYS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether a release of HIP needs any of this.
pub fn are_faulty_in(release: &str) -> bool {
    ["6.2", "6.3"].contains(&release)
}

/// The signals that this thread resets until [`end_launch`] are those of one replay.
pub fn begin_launch(id: Id) {
    ANY_LAUNCH.store(true, Relaxed);
    LAUNCHING.set(Some(id));
    shielded(|| {
        let Replays { by_id, latest, .. } = &mut *lock();
        by_id.insert(id, Replay::default());
        latest.push_back(id);
        if latest.len() > MAX_REPLAYS {
            latest.pop_front().map(|oldest| by_id.remove(&oldest));
        }
    });
}

#[inline]
pub fn end_launch() {
    LAUNCHING.set(None);
}

/// HIP is about to use the signal for a new packet.
pub fn resetting(signal: u64) {
    end_turn();
    if let Some(id) = LAUNCHING.get() {
        shielded(|| lock().of_signal.insert(signal, id));
    }
}

/// Returns when HIP may append the time that it has just fetched.
pub fn fetched(signal: u64, span: Span) {
    if ANY_LAUNCH.load(Relaxed) {
        end_turn();
        shielded(|| take_turn(signal, span));
    }
}

/// This thread is seen again, and so is past its append.
#[inline]
pub fn end_turn() {
    if let Some((id, turn)) = HELD.take() {
        shielded(|| (lock().by_id.get_mut(&id)?.turn).take_if(|current| *current == turn));
    }
}

fn take_turn(signal: u64, fetched: Span) -> Option<()> {
    let mut replays = lock();
    let id = replays.of_signal.remove(&signal)?;
    let mut outlasted = None;
    while let Some(other) = (replays.by_id.get(&id)?.turn).filter(|&t| Some(t) != outlasted) {
        drop(replays);
        let is_current = || lock().by_id.get(&id).map(|one| one.turn) == Some(Some(other));
        outlast(other.tid, is_current);
        outlasted = Some(other);
        replays = lock();
    }
    let tid = Recorder::current().tid();
    let (replay, turn) = (replays.by_id.get_mut(&id)?, Turn { tid, fetched });
    replay.turn = Some(turn);
    replay.note(fetched);
    HELD.set(Some((id, turn)));
    Some(())
}

/// Waits until another thread is past its append. It may never be seen again, as when it waits for
/// a lock of HIP's that this thread holds; but then it sleeps, or has run for long enough.
fn outlast(tid: u32, has_turn: impl Fn() -> bool) {
    let (backoff, mut first_seen_ns) = (Backoff::new(), None);
    while has_turn() {
        if !backoff.is_completed() {
            backoff.snooze();
            continue;
        }
        match rocsys_stacks::cpu_time_if_runnable(tid) {
            Some(ns) if ns < *first_seen_ns.get_or_insert(ns) + APPEND_NS => {
                thread::sleep(Duration::from_micros(1));
            }
            _ => return,
        }
    }
}

impl Replay {
    fn note(&mut self, span: Span) {
        let later = (self.last_fetched.replace(span)).filter(|last| span[0] < last[0]);
        if let Some(barrier) = later {
            self.displaced = [barrier].into();
        }
        if !self.displaced.is_empty() {
            self.displaced.push_back(span);
        }
    }

    fn correct(&mut self, reported: Span) -> Option<Span> {
        self.displaced.pop_front_if(|first| *first == reported)?;
        self.displaced.front().copied()
    }
}

/// When a kernel that HIP reports as part of a graph, with these times, really ran.
pub fn of_kernel(id: Id, reported: Span) -> Span {
    let correct = || {
        let replays = &mut lock().by_id;
        let previous = REPORTING.replace(id);
        if previous != id {
            replays.remove(&previous);
        }
        replays.get_mut(&id)?.correct(reported)
    };
    (ANY_LAUNCH.load(Relaxed).then(|| shielded(correct)?))
        .flatten()
        .unwrap_or(reported)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn kernels_get_their_own_times_wherever_the_barrier_came() {
        let kernels: Vec<Span> = (1..=5).map(|index| [index * 10, index * 10 + 5]).collect();
        for place in 0..=kernels.len() {
            let (mut replay, mut list) = (Replay::default(), kernels.clone());
            list.insert(place, [90, 91]);
            list.iter().for_each(|&span| replay.note(span));
            let corrected = list[..kernels.len()]
                .iter()
                .map(|&span| replay.correct(span).unwrap_or(span));
            assert_eq!(corrected.collect::<Vec<_>>(), kernels, "at {place}");
        }
    }

    #[test]
    fn a_thread_that_keeps_its_turn_is_outlasted_whether_it_sleeps_or_spins() {
        for is_spinning in [false, true] {
            let (is_over, (send, receive)) = (AtomicBool::new(false), mpsc::channel());
            thread::scope(|scope| {
                let holder = scope.spawn(|| {
                    send.send(rustix::thread::gettid()).unwrap();
                    while !is_over.load(Relaxed) {
                        if !is_spinning {
                            thread::park();
                        }
                    }
                });
                outlast(receive.recv().unwrap().as_raw_pid() as u32, || true);
                assert!(!holder.is_finished());
                is_over.store(true, Relaxed);
                holder.thread().unpark();
            });
        }
    }
}
