//! One recording of a tracing service, which takes the same chunks as the file.

use std::{cell::Cell, thread, time::Duration};

use cxx::UniquePtr;
use rocsys_settings::{Source, Sources};

use super::Chunk;
use crate::bridge::service::{self, Demands};

/// A service that makes no room for this many naps is left behind until it has caught up. They are
/// counted, not timed, so that a process that was stopped and continued does not give up.
const NAP: Duration = Duration::from_micros(500);
const NAPS_FOR_ROOM: u32 = 1000;
/// The in-process service makes no room while it writes its file, and gets a file's two seconds.
const NAPS_FOR_OWN_ROOM: u32 = 4000;
/// The service also collects what a process has left, so an exit need not wait long.
const NAPS_FOR_DELIVERY: u32 = 200;
/// The room that is kept for `Trace end`, which tells what was lost.
const RESERVE_BYTES: usize = 256 << 10;

/// The categories that a config can leave out, each with the sources that fill it.
const CATEGORIES: &[(&str, &[Source])] = &[
    ("hip_api", &[Source::Hip]),
    ("hsa_api", &[Source::Hsa]),
    ("kernel_dispatch", &[Source::Kernel]),
    ("memory_copy", &[Source::Copy]),
    ("graph_replay", &[Source::Kernel, Source::Copy]),
    ("no_record", &[Source::Kernel, Source::Copy]),
    ("marker_api", &[Source::Roctx]),
    ("marker_gpu", &[Source::Roctx]),
    ("rccl_api", &[Source::Rccl]),
    ("mpi", &[Source::Mpi]),
    ("process", &[Source::Process]),
    ("pthread", &[Source::Pthread, Source::Lock]),
    ("numa", &[Source::Numa]),
    ("vaapi", &[Source::Vaapi]),
];
const COUNTER_SOURCES: &[Source] = &[Source::Memory, Source::Telemetry, Source::MpiPvar];
const SAMPLE_SOURCES: &[Source] = &[Source::Sample, Source::Callchain];

pub struct Recording {
    link: UniquePtr<service::Recording>,
    /// No event is older.
    origin_ns: u64,
    /// It has missed a chunk, and takes none until it is given an opening.
    is_behind: bool,
    demands: Cell<Demands>,
    pub written_events: u64,
    pub lost_events: u64,
    /// What the rings had dropped when it started.
    pub dropped_before: u64,
}

impl Recording {
    pub fn new(link: UniquePtr<service::Recording>, origin_ns: u64, dropped_before: u64) -> Self {
        Self {
            link,
            origin_ns,
            is_behind: false,
            demands: Cell::default(),
            written_events: 0,
            lost_events: 0,
            dropped_before,
        }
    }

    pub fn is_in_process(&self) -> bool {
        self.link.is_in_process()
    }

    /// The list of sources in its config, if there is one.
    pub fn wanted_sources(&self) -> Option<Result<Sources, String>> {
        let list = self.link.options();
        (!list.trim().is_empty()).then(|| Sources::parse(&list))
    }

    pub fn keep_only(&mut self, sources: Sources) {
        let lacks_all = |these: &[Source]| !these.iter().any(|&source| sources.contains(source));
        for (category, _) in CATEGORIES.iter().filter(|(_, these)| lacks_all(these)) {
            self.link.pin_mut().hide_category(category);
        }
        if lacks_all(COUNTER_SOURCES) {
            self.link.pin_mut().hide_counters();
        }
        if lacks_all(SAMPLE_SOURCES) {
            self.link.pin_mut().hide_samples();
        }
    }

    /// Learns what the service has asked for since the last time.
    pub fn listen(&self) {
        self.demands.set(self.link.demands());
    }

    pub fn demands(&self) -> Demands {
        self.demands.get()
    }

    pub fn has_demands(&self) -> bool {
        self.demands() != Demands::default()
    }

    pub fn has_caught_up(&self) -> bool {
        self.is_behind && self.link.room() >= self.link.capacity() / 2
    }

    /// Starts, or starts again after a loss. The chunks that follow must start an epoch.
    pub fn open(&mut self, opening: &[Chunk]) {
        self.start_afresh();
        for chunk in opening {
            self.write(&chunk.packets, chunk.events);
        }
    }

    fn start_afresh(&mut self) {
        let follows_loss = std::mem::take(&mut self.is_behind);
        self.link.pin_mut().commit();
        self.link.pin_mut().write_time(self.origin_ns, follows_loss);
    }

    pub fn write(&mut self, packets: &[u8], events: u64) {
        self.is_behind = self.is_behind || !self.send(packets, RESERVE_BYTES, self.naps_for_room());
        match self.is_behind {
            false => self.written_events += events,
            true => self.lost_events += events,
        }
    }

    /// Writes the last chunks, which start an epoch.
    pub fn close(&mut self, last_words: &[Chunk]) {
        let naps = if self.is_behind {
            0
        } else {
            self.naps_for_room()
        };
        self.start_afresh();
        self.is_behind = !last_words
            .iter()
            .all(|last| self.send(&last.packets, 0, naps));
        self.link.pin_mut().commit();
    }

    fn naps_for_room(&self) -> u32 {
        match self.is_in_process() {
            true => NAPS_FOR_OWN_ROOM,
            false => NAPS_FOR_ROOM,
        }
    }

    /// Sends nothing unless there is room for all, since half a chunk may hold half a kernel.
    fn send(&mut self, mut packets: &[u8], reserve: usize, naps: u32) -> bool {
        while !packets.is_empty() {
            let wanted = (packets.len() + reserve).min(self.link.capacity() / 2);
            if !self.await_room(wanted, naps) {
                return false;
            }
            match self.link.pin_mut().write(packets, wanted) {
                0 => return false,
                taken => packets = &packets[taken..],
            }
        }
        true
    }

    fn await_room(&self, bytes: usize, naps: u32) -> bool {
        for _ in 0..naps {
            if self.link.room() >= bytes {
                break;
            }
            thread::sleep(NAP);
        }
        self.link.room() >= bytes
    }

    /// Hands the service all that was written.
    ///
    /// The trace processor drops an event that is older than what it has sorted, and after every
    /// second flush it sorts up to the oldest packet that is new since. A kernel is written when it
    /// ends, so a packet from before all kernels goes with each flush, and holds the sorting back.
    pub fn commit(&mut self) {
        if !self.is_behind {
            self.link.pin_mut().write_time(self.origin_ns, false);
            self.link.pin_mut().commit();
        }
    }

    pub fn confirm_flush(&self) {
        if self.demands().flush != 0 {
            self.link.confirm_flush(self.demands().flush);
        }
    }

    /// For when all recordings are committed.
    pub fn await_delivery(&self) {
        self.await_room(self.link.capacity(), NAPS_FOR_DELIVERY);
    }
}
