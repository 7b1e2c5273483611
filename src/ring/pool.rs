//! All rings of a process, and the waiting between their producers and the writer.

use std::{
    io,
    path::PathBuf,
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{
    Consumer,
    cursors::{Cursor, Memory, Producer},
    memory::{Ring, RingFile},
};
use crate::{
    os::{self, Signal},
    record::Record,
};

/// The first threads do most programs' work, and each quarter of a ring costs a checkpoint. Later
/// rings are smaller, so that a thousand threads stay affordable. Ring 0 is for definitions.
const fn ring_bytes(index: usize) -> usize {
    match index {
        1..4 => 4 << 20,
        0 | 4..14 => 1 << 20,
        _ => 256 << 10,
    }
}

/// Nobody waits for a writer that has made no progress for 2 s. No nap counts for more than its
/// intended length, so that a process that was stopped and continued does not give up.
const NAP: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Rings {
    idle: Vec<Producer<Ring<'static>>>,
    /// Those that the writer has not fetched yet.
    consumers: Vec<Consumer<'static>>,
    all: Vec<Ring<'static>>,
}

#[derive(Default)]
pub struct Pool {
    folder: Option<PathBuf>,
    rings: Mutex<Rings>,
    /// Wakes the writer before its time.
    pub work: Signal,
    /// The writer has freed words, or has answered a request.
    pub relief: Signal,
    heartbeat: AtomicU64,
    /// One more than the heartbeat at which somebody gave up.
    stuck_at: AtomicU64,
    closed: AtomicBool,
    /// Its header also counts the events that were offered to no ring, where recovery finds them.
    first: OnceLock<Ring<'static>>,
}

impl Pool {
    /// Rings are files in `folder`, if there is one.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            ..Self::default()
        }
    }

    fn rings(&self) -> MutexGuard<'_, Rings> {
        self.rings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A ring that an ended thread left, or a new one.
    pub(super) fn lease(&self) -> io::Result<Producer<Ring<'static>>> {
        let mut rings = self.rings();
        if let Some(producer) = rings.idle.pop() {
            return Ok(producer);
        }
        let index = rings.all.len();
        let path = self.folder.as_ref().map(|f| f.join(RingFile::name(index)));
        let (ring, recoverable) = Ring::create(path.as_deref(), ring_bytes(index))?;
        if let Some(folder) = self.folder.as_ref().filter(|_| !recoverable) {
            // Recovery from the other rings would cut this one's events out of the trace.
            os::remove_folder(folder);
        }
        // SAFETY: the ring is new, and these are its only producer and consumer.
        let (producer, consumer) = unsafe { (Producer::new(ring), Consumer::new(ring, 0)) };
        rings.consumers.extend(consumer);
        rings.all.push(ring);
        self.first.get_or_init(|| ring);
        Ok(producer)
    }

    pub(super) fn give_back(&self, producer: Producer<Ring<'static>>) {
        self.rings().idle.push(producer);
    }

    /// Hands the writer the rings made since it last asked, in order.
    pub fn fetch_consumers(&self, consumers: &mut Vec<Consumer<'static>>) {
        consumers.append(&mut self.rings().consumers);
    }

    /// Counts an event that could not even be offered to a ring.
    pub fn count_dropped(&self) {
        if let Some(ring) = self.first.get() {
            ring.count_dropped();
        }
    }

    /// Events that got into no ring.
    pub fn dropped(&self) -> u64 {
        self.rings().all.iter().map(Ring::dropped).sum()
    }

    /// Events in words that the writer has not freed. For use when it is stuck and recording has
    /// ended.
    pub fn unfreed_events(&self) -> u64 {
        let count = |ring: &Ring<'static>| {
            // SAFETY: this consumer frees nothing. Should the writer do so after all, there is no
            // producer left to overwrite the words.
            let mut consumer = unsafe { Consumer::new(*ring, ring.tail().load(Relaxed)) }?;
            let mut events = 0;
            consumer.look();
            while let Some(record) = Record::parse(consumer.unread()) {
                let words = record.words();
                events += u64::from(record.kind.is_event());
                consumer.advance(words);
            }
            Some(events)
        };
        self.rings().all.iter().filter_map(count).sum()
    }

    /// The writer shows that it is making progress.
    pub fn beat(&self) {
        self.heartbeat.fetch_add(1, Relaxed);
    }

    /// The writer is gone for good.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        self.relief.notify();
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck_at.load(Relaxed) == self.heartbeat.load(Relaxed) + 1
    }

    /// Waits until `done`, for as long as the writer makes progress.
    pub fn wait_for_writer(&self, mut done: impl FnMut() -> bool) -> bool {
        let (mut heartbeat, mut waited) = (self.heartbeat.load(Relaxed), Duration::ZERO);
        loop {
            let relief = self.relief.count();
            if done() {
                return true;
            }
            if self.is_stuck() || self.closed.load(Relaxed) {
                return false;
            }
            self.work.notify();
            let asleep = Instant::now();
            self.relief.wait(relief, NAP);
            waited += asleep.elapsed().min(NAP);
            let latest = self.heartbeat.load(Relaxed);
            if latest != heartbeat {
                (heartbeat, waited) = (latest, Duration::ZERO);
            } else if waited >= PATIENCE {
                self.stuck_at.store(heartbeat + 1, Relaxed);
            }
        }
    }
}
