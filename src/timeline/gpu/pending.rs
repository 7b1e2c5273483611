//! A launch whose work has not all been reported.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, Hasher},
};

use serde::{Deserialize, Serialize};

use super::{graphs::Replay, jobs::Job, projections::Enclosing};
use crate::{
    record::{Collective, FunctionId, Launch},
    timeline::{
        canvas::{Canvas, Row, Track},
        catalog::Catalog,
        sequence::Label,
    },
};

/// Marks have a lane of their own, where they cannot fall inside another launch's slice.
const MARK_LANE: u16 = u16::MAX;

/// By correlation id.
pub type PendingLaunches = HashMap<u64, Pending, BuildHasherDefault<NeighbourHasher>>;

/// Keeps consecutive ids side by side in the table, since they come and go in about that order.
/// The table picks a place by the low bits of a hash, and tells keys apart by the top seven.
#[derive(Default)]
pub struct NeighbourHasher(u64);

impl Hasher for NeighbourHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes
            .iter()
            .for_each(|&byte| self.write_u64(self.0 << 8 | u64::from(byte)));
    }

    fn write_u64(&mut self, id: u64) {
        const RUN: u64 = 16;
        let place = (id / RUN).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        self.0 = (place * RUN + id % RUN) | (id ^ place) << 57;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Serialize, Deserialize)]
pub enum Expected {
    Job(Job),
    Replay(Box<Replay>),
    /// Any number of kernels or copies.
    Anything,
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub(super) ns: u64,
    pub(super) tid: u32,
    pub(super) row: Row,
    pub(super) launch: Launch,
    pub(super) expected: Expected,
    pub(super) collective: Option<Box<Collective>>,
    pub(super) projections: Enclosing,
    flows_used: u8,
    /// The end of the last work reported.
    pub(super) done_ns: Option<u64>,
    /// When a later launch of its thread and stream was found to have a record.
    pub(super) overtaken_ns: Option<u64>,
    /// It no longer counts as queued, and holds nothing up.
    pub(super) has_left_queue: bool,
}

impl Pending {
    pub fn new(
        ns: u64,
        tid: u32,
        row: Row,
        launch: Launch,
        expected: Expected,
        projections: Enclosing,
    ) -> Self {
        Self {
            ns,
            tid,
            row,
            launch,
            expected,
            collective: None,
            projections,
            flows_used: 0,
            done_ns: None,
            overtaken_ns: None,
            has_left_queue: false,
        }
    }

    /// One of the flows that its call started and that no work has ended yet.
    pub(super) fn next_flow(&mut self, canvas: &Canvas) -> Option<u64> {
        (self.flows_used < self.launch.flows).then(|| {
            self.flows_used += 1;
            let first = canvas.first_flow(self.launch.correlation);
            first.wrapping_add(u64::from(self.flows_used) - 1)
        })
    }

    pub(super) fn expects_record(&self) -> bool {
        !matches!(&self.expected, Expected::Job(job) if job.may_skip_the_gpu())
    }

    pub(super) fn replay(&self) -> Option<&Replay> {
        match &self.expected {
            Expected::Replay(replay) => Some(replay),
            _ => None,
        }
    }

    /// Shows that its work, or `missing` kernels of its graph, got no record.
    pub(super) fn mark_no_record(mut self, canvas: &mut Canvas, catalog: &Catalog, missing: u32) {
        let (flow, row) = (self.next_flow(canvas), self.row);
        let track = canvas.track(catalog, Track::Work(row, MARK_LANE));
        let Canvas {
            sequence, words, ..
        } = canvas;
        let function = catalog.function(FunctionId(self.launch.function));
        let name = match (&self.expected, function) {
            (Expected::Job(job @ Job::Kernel(kernel, _)), _) if kernel.symbol != 0 => {
                job.title(catalog, &words.titles)
            }
            (_, Some((_, function))) => &function.name,
            _ => &words.titles.unknown_kernel,
        };
        let keys = &words.keys;
        let mut event = sequence.instant(
            track,
            self.ns,
            &words.categories.no_record,
            Label::Interned(name),
        );
        event
            .ends_flow(flow)
            .number(&keys.corr_id, self.launch.correlation);
        event
            .number(&keys.agent, row.agent)
            .number(keys.of_row(row), row.number);
        if let Some(replay) = self.replay() {
            event
                .number(&keys.graph, replay.graph())
                .number(&keys.replay, replay.number);
            event.number(&keys.missing, missing);
        }
    }
}
