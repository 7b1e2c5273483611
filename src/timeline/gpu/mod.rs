//! GPU work, from its launch until it is drawn or given up on.

mod draw;
mod graphs;
mod jobs;
mod measurements;
mod meters;
mod pending;
mod projections;
mod rows;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    canvas::{Canvas, Meter, Row},
    catalog::Catalog,
};
use crate::record::{Collective, Completion, Executing, Launch};
use graphs::Histories;
pub use graphs::{Graphs, Node, Replay};
pub use jobs::Job;
use measurements::Measurements;
use meters::Meters;
use pending::PendingLaunches;
pub use pending::{Expected, Pending};
pub use projections::{Enclosing, ProjectionId, Projections};
use rows::Rows;

/// With more launches waiting for a record, the older half is given up on.
const MAX_PENDING: usize = 1 << 16;
/// Likewise for replays that have left the queue with some of their nodes unreported.
const MAX_LINGERING: usize = 1 << 12;
/// Records of one stream can come out of order. A launch that a later one overtook gets this long.
const OVERTAKEN_GRACE_NS: u64 = 500_000_000;
/// With more rows than this, those that can get no overlapping work any more are forgotten.
const MAX_IDLE_ROWS: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Gpu {
    pending: PendingLaunches,
    /// For a row and a thread, when the latest launch that has a record was made.
    #[serde(skip)]
    latest_done: FxHashMap<(Row, u32), u64>,
    /// The stream behind each of the runtime's queue numbers, for work without a known launch.
    queue_rows: FxHashMap<(u32, u32), Row>,
    rows: Rows,
    pub meters: Meters,
    pub projections: Projections,
    pub histories: Histories,
    /// For an agent and a queue: a symbol, and since when it runs.
    executing: BTreeMap<(u32, u32), (u32, u64)>,
    /// Launches and graph kernels that got no record.
    pub no_record: u64,
    pub uneven_replays: u64,
    pub measurements: Measurements,
}

impl Gpu {
    pub fn launch(&mut self, canvas: &mut Canvas, catalog: &Catalog, pending: Pending) {
        self.meters
            .change(pending.row.agent, Meter::Queued, pending.ns, 1);
        self.projections.hold(&pending.projections);
        if let Some(with_same_id) = self.pending.insert(pending.launch.correlation, pending) {
            self.settle(canvas, catalog, with_same_id);
        }
    }

    pub fn attach(&mut self, correlation: u64, collective: Collective) {
        if let Some(pending) = self.pending.get_mut(&correlation) {
            pending.collective = Some(Box::new(collective));
        }
    }

    pub fn note_executing(&mut self, ns: u64, now: &Executing) {
        let queue = (now.agent, now.queue);
        match now.symbol {
            0 => self.executing.remove(&queue),
            symbol => self.executing.insert(queue, (symbol as u32, ns)),
        };
    }

    /// Whether a launch is left whose record may be on its way.
    pub fn awaits_records(&self) -> bool {
        let awaits = |pending: &Pending| pending.overtaken_ns.is_none() && pending.expects_record();
        self.pending.values().any(awaits)
    }

    pub fn complete(&mut self, canvas: &mut Canvas, catalog: &Catalog, completion: &Completion) {
        let mut pending = self.pending.remove(&completion.correlation);
        self.draw_work(canvas, catalog, completion, pending.as_mut());
        let Some(mut pending) = pending else {
            return;
        };
        pending.done_ns = pending.done_ns.max(Some(completion.end_ns));
        // Only a stream keeps the order of its work, and only for launches from one thread.
        if pending.launch.target == Launch::STREAM {
            let latest = self
                .latest_done
                .entry((pending.row, pending.tid))
                .or_default();
            *latest = pending.ns.max(*latest);
        }
        let is_complete = match &pending.expected {
            Expected::Job(_) => true,
            Expected::Replay(replay) => replay.is_complete(&catalog.graphs),
            Expected::Anything => false,
        };
        if is_complete {
            self.settle(canvas, catalog, pending);
        } else {
            self.pending.insert(completion.correlation, pending);
        }
    }

    /// Draws a launch as over, though more of its records may come.
    fn leave_queue(&mut self, canvas: &mut Canvas, catalog: &Catalog, pending: &mut Pending) {
        if !std::mem::replace(&mut pending.has_left_queue, true) {
            let left_ns = pending.done_ns.unwrap_or(0).max(pending.ns);
            self.meters
                .change(pending.row.agent, Meter::Queued, left_ns, -1);
            self.projections
                .release(&std::mem::take::<Enclosing>(&mut pending.projections));
        }
        for &lane in pending.replay().map_or(&[][..], |replay| &replay.lanes) {
            self.rows
                .end_replay(canvas, catalog, pending.launch.correlation, lane);
        }
    }

    /// No more work is expected from this launch.
    fn settle(&mut self, canvas: &mut Canvas, catalog: &Catalog, mut pending: Pending) {
        self.leave_queue(canvas, catalog, &mut pending);
        let lacks = |replay: &Replay| replay.missing_kernels(&catalog.graphs, &mut self.histories);
        let missing = pending.replay().map_or(0, lacks);
        self.uneven_replays += u64::from(missing > 0 && pending.done_ns.is_some());
        if missing > 0 || (pending.done_ns.is_none() && pending.expects_record()) {
            self.no_record += u64::from(missing.max(1));
            pending.mark_no_record(canvas, catalog, missing);
        }
    }

    /// Gives up on launches that will get no record, and draws what no longer waits for any.
    pub fn sweep(&mut self, canvas: &mut Canvas, catalog: &mut Catalog, now_ns: u64) {
        let too_old_ns = self.median_launch_past(MAX_PENDING, |_| true);
        let lingered_ns = self.median_launch_past(MAX_LINGERING, |pending| pending.has_left_queue);
        let latest_done = std::mem::take(&mut self.latest_done);
        let is_given_up = |since_ns| now_ns.saturating_sub(since_ns) > OVERTAKEN_GRACE_NS;
        let due = self.take_where(|pending| {
            if latest_done.get(&(pending.row, pending.tid)) > Some(&pending.ns) {
                pending.overtaken_ns.get_or_insert(now_ns);
            }
            match pending.has_left_queue {
                true => pending.ns < lingered_ns.max(too_old_ns),
                false => pending.ns < too_old_ns || pending.overtaken_ns.is_some_and(is_given_up),
            }
        });
        for mut pending in due {
            // HIP reports a graph's side branches only when their own streams are flushed.
            if pending.replay().is_some() && !pending.has_left_queue {
                self.leave_queue(canvas, catalog, &mut pending);
                self.pending.insert(pending.launch.correlation, pending);
            } else {
                self.settle(canvas, catalog, pending);
            }
            canvas.sequence.settle();
        }
        // Walking the table costs by its capacity.
        self.pending.shrink_to(self.pending.len() * 4 + 4096);

        let queued = self
            .pending
            .values()
            .filter(|pending| !pending.has_left_queue);
        let oldest_ns = queued.map(|pending| pending.ns).min();
        let quiet_until_ns = oldest_ns.unwrap_or(now_ns).saturating_sub(1);
        self.meters.draw(canvas, catalog, quiet_until_ns);
        self.projections.draw_complete(canvas, catalog);

        let replays = self.pending.values().filter_map(Pending::replay);
        catalog.graphs.forget_unused(&mut self.histories, replays);
        for lanes in [&mut self.rows.lanes, &mut self.projections.lanes] {
            if lanes.len() > MAX_IDLE_ROWS {
                lanes.retain(|_, lanes| lanes.last_end() > quiet_until_ns);
            }
        }
        if self.queue_rows.len() > MAX_IDLE_ROWS {
            self.queue_rows.clear();
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.pending.len() > MAX_PENDING
    }

    /// The median time of the launches of some kind, if there are more than `limit`; else 0.
    fn median_launch_past(&self, limit: usize, counts: impl Fn(&Pending) -> bool) -> u64 {
        if self.pending.len() <= limit {
            return 0;
        }
        let counted = self.pending.values().filter(|pending| counts(pending));
        let mut times: Vec<_> = counted.map(|pending| pending.ns).collect();
        match times.len() {
            count if count > limit => *times.select_nth_unstable(count / 2).1,
            _ => 0,
        }
    }

    /// Oldest first.
    fn take_where(&mut self, mut is_due: impl FnMut(&mut Pending) -> bool) -> Vec<Pending> {
        let due = self.pending.extract_if(|_, pending| is_due(pending));
        let mut due: Vec<_> = due.map(|(_, pending)| pending).collect();
        due.sort_by_key(|pending| pending.ns);
        due
    }

    pub fn end_piece(&mut self, canvas: &mut Canvas, catalog: &Catalog) {
        self.rows.end_all_replays(canvas, catalog);
    }

    /// Nothing more will be reported.
    pub fn finish(&mut self, canvas: &mut Canvas, catalog: &Catalog) {
        for completion in std::mem::take(&mut self.measurements.held) {
            self.complete(canvas, catalog, &completion);
            canvas.sequence.settle();
        }
        for pending in self.take_where(|_| true) {
            self.settle(canvas, catalog, pending);
            canvas.sequence.settle();
        }
        self.projections.complete_all();
        self.projections.draw_complete(canvas, catalog);
        self.meters.draw(canvas, catalog, u64::MAX);
    }
}
