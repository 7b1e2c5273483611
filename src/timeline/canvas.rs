//! The tree of tracks, and the ids that keep one process's tracks and flows apart from another's.

use serde::{Deserialize, Serialize};

use super::{catalog::Catalog, sequence::Sequence, words::Words};
use crate::{
    bridge::ffi::{TrackDescription, TrackKind},
    record::MAX_FLOWS,
};

/// A row of GPU work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row {
    pub agent: u32,
    pub number: u32,
    /// A hardware queue, for work that has no HIP stream.
    pub is_queue: bool,
}

/// A counter that the timeline derives from other records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Meter {
    Memory,
    Queued,
    CopyBandwidth,
    BusBandwidth,
    Sent,
    Received,
    MpiSent,
    MpiReceived,
}

/// In place of an agent, for a meter of the process.
pub const PROCESS: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub enum Track {
    Process,
    Tracer,
    /// A second lane of the tracer's track.
    Pauses,
    Agents,
    Agent(u32),
    /// With a lane.
    Work(Row, u16),
    /// ROCTx ranges over a row's work.
    Projection(Row, u16),
    /// A lane of the ROCTx ranges that need not nest.
    Ranges(u16),
    Meter(u32, Meter),
    Gauge(u32),
    PcSamples(u32),
}

/// Beneath an agent come its streams, its queues, its meters and its gauges.
const QUEUE_RANKS: i32 = 1 << 29;
const METER_RANKS: i32 = 2 << 29;
const GAUGE_RANKS: i32 = METER_RANKS + 64;

impl Track {
    /// A number for each track, which recovery by a later release must arrive at too.
    fn key(self) -> u64 {
        let of_row = |kind, row: Row, lane| {
            pack(kind + u64::from(row.is_queue), row.agent, row.number, lane)
        };
        match self {
            Self::Process => pack(0, 0, 0, 0),
            Self::Tracer => pack(0, 0, 1, 0),
            Self::Pauses => pack(0, 0, 1, 1),
            Self::Agents => pack(0, 0, 2, 0),
            Self::Agent(agent) => pack(1, agent, 0, 0),
            Self::Work(row, lane) => of_row(2, row, lane),
            Self::Projection(row, lane) => of_row(4, row, lane),
            Self::Ranges(lane) => pack(6, 0, 0, lane),
            Self::Meter(agent, meter) => pack(7, agent, meter as u32, 0),
            Self::PcSamples(agent) => pack(1, agent, 1, 0),
            Self::Gauge(id) => pack(8, 0, id, 0),
        }
    }
}

fn thread_key(tid: u32) -> u64 {
    pack(9, 0, tid, 0)
}

fn pack(kind: u64, agent: u32, number: u32, lane: u16) -> u64 {
    kind << 58 | u64::from(agent % 1024) << 48 | u64::from(number) << 16 | u64::from(lane)
}

/// What the timeline draws on.
pub struct Canvas {
    pub sequence: Sequence,
    pub words: Words,
    /// Random, and small enough that no key added to it overflows.
    id_base: u64,
}

impl Canvas {
    pub fn new(sequence: Sequence, seed: u64) -> Self {
        Self {
            sequence,
            words: Words::default(),
            id_base: seed >> 2 | 1,
        }
    }

    /// The id of the first flow from a call.
    #[inline(always)]
    pub fn first_flow(&self, correlation: u64) -> u64 {
        let offset = correlation.wrapping_mul(MAX_FLOWS.into());
        self.id_base.wrapping_add(offset)
    }

    /// The track's uuid, good until the sequence settles.
    pub fn track(&mut self, catalog: &Catalog, track: Track) -> u64 {
        let uuid = self.id_base + track.key();
        if self.sequence.introduce(uuid) {
            self.describe(catalog, track, uuid);
        }
        uuid
    }

    /// As [`track`](Self::track), for a thread.
    pub fn thread_track(&mut self, catalog: &Catalog, tid: u32, name: &str) -> u64 {
        let uuid = self.id_base + thread_key(tid);
        if self.sequence.introduce(uuid) {
            let parent = self.track(catalog, Track::Process);
            self.sequence.describe(&TrackDescription {
                kind: TrackKind::Thread,
                uuid,
                parent,
                name,
                rank: 0,
                unit: "",
                description: "",
                pid: catalog.process.pid as i32,
                tid: tid as i32,
            });
        }
        uuid
    }

    /// As [`thread_track`](Self::thread_track), with a name that may be new.
    pub fn rename_thread(&mut self, catalog: &Catalog, tid: u32, name: &str) -> u64 {
        if !name.is_empty() {
            self.sequence.forget_track(self.id_base + thread_key(tid));
        }
        self.thread_track(catalog, tid, name)
    }

    /// A track beneath a thread's, at any depth. Its `number` is 1 or more.
    pub fn below_thread(
        &mut self,
        (tid, number): (u32, u16),
        parent: u64,
        kind: TrackKind,
        (name, unit): (&str, &str),
    ) -> u64 {
        let uuid = self.id_base + thread_key(tid) + u64::from(number);
        if self.sequence.introduce(uuid) {
            self.sequence.describe(&TrackDescription {
                kind,
                uuid,
                parent,
                name,
                rank: number.into(),
                unit,
                description: "",
                pid: 0,
                tid: 0,
            });
        }
        uuid
    }

    #[cold]
    fn describe(&mut self, catalog: &Catalog, track: Track, uuid: u64) {
        let (kind, parent, rank) = place_of(catalog, track);
        let (name, unit) = title_of(catalog, track);
        let description = match track {
            Track::Gauge(id) => catalog.gauges.get(&id).map_or("", |g| &g.description),
            _ => "",
        };
        let parent = parent.map_or(0, |parent| self.track(catalog, parent));
        self.sequence.describe(&TrackDescription {
            kind,
            uuid,
            parent,
            name: &name,
            rank,
            unit,
            description,
            pid: catalog.process.pid as i32,
            tid: 0,
        });
    }
}

/// A track's kind, parent and rank. The UI sorts a process's own children by name whatever their
/// ranks, which is why the agents have a group.
fn place_of(catalog: &Catalog, track: Track) -> (TrackKind, Option<Track>, i32) {
    let row_rank = |row: Row| {
        let first = if row.is_queue { QUEUE_RANKS } else { 0 };
        first + (row.number % (QUEUE_RANKS as u32 / 2)) as i32 * 2
    };
    let (kind, parent, rank) = match track {
        Track::Process => return (TrackKind::Process, None, 0),
        Track::Tracer | Track::Pauses | Track::Ranges(_) => (TrackKind::Slices, Track::Process, 0),
        Track::Agents => (TrackKind::Group, Track::Process, 0),
        Track::Agent(agent) => (TrackKind::Group, Track::Agents, agent as i32),
        Track::Work(row, _) => (TrackKind::Slices, Track::Agent(row.agent), row_rank(row)),
        Track::Projection(row, _) => (
            TrackKind::Slices,
            Track::Agent(row.agent),
            row_rank(row) + 1,
        ),
        Track::PcSamples(agent) => (TrackKind::Slices, Track::Agent(agent), METER_RANKS - 1),
        Track::Meter(PROCESS, _) => (TrackKind::Counter, Track::Process, 0),
        Track::Meter(agent, meter) => (
            TrackKind::Counter,
            Track::Agent(agent),
            METER_RANKS + meter as i32,
        ),
        Track::Gauge(id) => {
            let agent = catalog.gauges.get(&id).and_then(|gauge| gauge.agent);
            let parent = agent.map_or(Track::Process, Track::Agent);
            (
                TrackKind::Counter,
                parent,
                GAUGE_RANKS.wrapping_add_unsigned(id),
            )
        }
    };
    (kind, Some(parent), rank)
}

/// A track's name and unit.
fn title_of(catalog: &Catalog, track: Track) -> (String, &str) {
    let row_title = |row: Row, suffix| match (row.is_queue, catalog.stream_names.get(&row.number)) {
        (true, _) => format!("Queue {}{suffix}", row.number),
        (false, None) => format!("Stream {}{suffix}", row.number),
        (false, Some(name)) => format!("Stream {}{suffix} · {name}", row.number),
    };
    let name = match track {
        Track::Process => match catalog.rank {
            Some((rank, _)) => format!("{} (rank {rank})", catalog.process.name),
            None => catalog.process.name.clone(),
        },
        Track::Tracer | Track::Pauses => "Tracer".into(),
        Track::Agents => "Agents".into(),
        Track::PcSamples(_) => "PC samples".into(),
        Track::Ranges(_) => "ROCTx ranges".into(),
        Track::Agent(agent) => catalog.agent_title(agent),
        Track::Work(row, _) => row_title(row, ""),
        Track::Projection(row, _) => row_title(row, " ranges"),
        Track::Meter(agent, meter) => {
            let (name, unit) = match meter {
                Meter::Memory if catalog.is_cpu(agent) => ("Pinned memory", "bytes"),
                Meter::Memory => ("Memory in use", "bytes"),
                Meter::Queued => ("Queued work", "launches"),
                Meter::CopyBandwidth => ("Copy bandwidth", "bytes/s"),
                Meter::BusBandwidth => ("RCCL bus bandwidth", "bytes/s"),
                Meter::Sent => ("RCCL bytes sent", "bytes"),
                Meter::Received => ("RCCL bytes received", "bytes"),
                Meter::MpiSent => ("MPI bytes sent", "bytes"),
                Meter::MpiReceived => ("MPI bytes received", "bytes"),
            };
            return (name.into(), unit);
        }
        Track::Gauge(id) => {
            let gauge = catalog.gauges.get(&id);
            return gauge.map_or_else(Default::default, |g| (g.name.clone(), g.unit.as_str()));
        }
    };
    (name, "")
}
