//! Sweeps each GPU's work in time order: its shares of time, its gaps and where it was starved.

use crate::model::Gpu;
use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rocsys_offline::{Sorted, text};
use rocsys_reader::{Process, Slice};
use std::collections::BTreeMap;

/// Shorter calls and ranges explain no gap, and are most of a trace.
pub const SHORTEST_HOST_NS: u64 = 20_000;
/// A shorter pause is part of launching.
pub const SHORTEST_GAP_NS: u64 = 1_000_000;
/// Launch-bound stretches are judged this many kernels at a time.
const STRETCH_KERNELS: u64 = 100;

#[derive(Clone, Copy)]
pub enum Activity {
    Compute,
    Communication,
    Copy,
    Call,
    Range,
}

#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Interval {
    process: u64,
    pub start: u64,
    pub end: u64,
    /// When its launching call began, or 0.
    launched: u64,
    activity: u32,
    /// For GPU work the agent; for the host the name's place in its tally.
    pub subject: u32,
}

impl Interval {
    pub fn new(slice: Slice, activity: Activity, subject: u32, launched: Option<u64>) -> Self {
        Self {
            process: slice.track().process as u64,
            start: slice.start(),
            end: slice.start() + slice.duration().unwrap_or(0),
            launched: launched.unwrap_or(0),
            activity: activity as u32,
            subject,
        }
    }

    fn is(&self, activity: Activity) -> bool {
        self.activity == activity as u32
    }

    /// For a call 0, and for a range 1.
    pub fn host_kind_in(&self, process: usize) -> Option<usize> {
        let kind = (self.activity as usize).checked_sub(Activity::Call as usize);
        kind.filter(|_| self.process == process as u64)
    }
}

/// The length of a union of intervals that come in order of their starts.
#[derive(Clone, Copy, Default)]
struct Union {
    ns: u64,
    until: u64,
}

impl Union {
    fn add(&mut self, interval: &Interval) {
        self.ns += interval.end.saturating_sub(self.until.max(interval.start));
        self.until = self.until.max(interval.end);
    }
}

/// Consecutive kernels. Gaps are a finding of their own, and are not part of its time.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    pub start: u64,
    pub kernels: u64,
    pub ns: u64,
    pub idle_ns: u64,
    /// Kernels that were launched only after the one before had started: nothing was queued.
    starved: u64,
    gap_ns: u64,
}

#[derive(Default)]
pub struct GpuUse {
    pub process: usize,
    pub figures: Gpu,
    pub gaps: u64,
    pub gap_ns: u64,
    /// Its length and its start.
    pub longest_gap: (u64, u64),
    /// The longest time in a collective with no compute at its start, and that start.
    pub longest_collective: (u64, u64),
    /// The sum of such stretches, with the start of the first.
    pub launch_bound: Stretch,
    first: u64,
    last_start: u64,
    stretch: Stretch,
    compute: Union,
    communication: Union,
    kernels: Union,
    busy: Union,
}

impl GpuUse {
    fn add(&mut self, work: &Interval) {
        let idle_since = self.busy.until.max(self.first);
        let pause = work.start.saturating_sub(idle_since);
        self.busy.add(work);
        if pause >= SHORTEST_GAP_NS {
            (self.gaps, self.gap_ns) = (self.gaps + 1, self.gap_ns + pause);
            self.longest_gap = self.longest_gap.max((pause, idle_since));
            self.stretch.gap_ns += if self.stretch.kernels > 0 { pause } else { 0 };
        } else if self.stretch.kernels > 0 {
            self.stretch.idle_ns += pause;
        }
        if work.is(Activity::Copy) {
            return;
        }
        self.kernels.add(work);
        if work.is(Activity::Compute) {
            self.compute.add(work);
        } else {
            self.communication.add(work);
            let bare_from = work.start.max(self.compute.until);
            self.longest_collective = self
                .longest_collective
                .max((work.end.saturating_sub(bare_from), bare_from));
        }
        self.extend_stretch(work);
    }

    fn extend_stretch(&mut self, kernel: &Interval) {
        let stretch = &mut self.stretch;
        if stretch.kernels == 0 {
            stretch.start = kernel.start;
        }
        stretch.kernels += 1;
        stretch.starved +=
            u64::from(kernel.launched > std::mem::replace(&mut self.last_start, kernel.start));
        if stretch.kernels < STRETCH_KERNELS {
            return;
        }
        let (stretch, sum) = (std::mem::take(stretch), &mut self.launch_bound);
        let ns = self.busy.until - stretch.start - stretch.gap_ns;
        if stretch.idle_ns > ns / 2 && stretch.starved > stretch.kernels / 2 {
            sum.start = if sum.kernels == 0 {
                stretch.start
            } else {
                sum.start
            };
            sum.kernels += stretch.kernels;
            sum.ns = sum.ns.saturating_add(ns);
            sum.idle_ns += stretch.idle_ns;
        }
    }
}

pub fn sweep(intervals: &Sorted<Interval>, processes: &[Process]) -> Result<Vec<GpuUse>> {
    let mut uses = BTreeMap::new();
    for interval in intervals.iter() {
        let work = interval?;
        if work.activity <= Activity::Copy as u32 {
            let first = || GpuUse {
                process: work.process as usize,
                first: work.start,
                ..GpuUse::default()
            };
            uses.entry((work.process, work.subject))
                .or_insert_with(first)
                .add(&work);
        }
    }
    let conclude = |((_, agent), mut used): ((u64, u32), GpuUse)| {
        let (span_ns, exposed) = (
            used.busy.until - used.first,
            used.kernels.ns - used.compute.ns,
        );
        used.figures = Gpu {
            process: text::process(&processes[used.process]),
            agent,
            span_ns,
            compute_ns: used.compute.ns,
            communication_ns: exposed,
            copy_ns: used.busy.ns - used.kernels.ns,
            idle_ns: span_ns - used.busy.ns,
            overlapped_communication_ns: used.communication.ns - exposed,
        };
        used
    };
    Ok(uses.into_iter().map(conclude).collect())
}
