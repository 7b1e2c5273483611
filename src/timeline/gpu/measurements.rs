//! Counters and thread traces, which may come before or after their kernel's completion.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    bridge::ffi::ValueKind,
    record::{Completion, Measurement},
    timeline::{
        canvas::{Canvas, Track},
        catalog::Catalog,
        sequence::Details,
        words::Keys,
    },
};

/// How long a kernel waits for its measurement. Saving a thread trace can take seconds.
const PATIENCE_NS: u64 = 10_000_000_000;
/// With more whose kernels are not reported, the oldest is dropped.
const MAX_RUNS: usize = 1 << 16;

/// A kernel's start and its agent. A correlation id would not tell a graph's kernels apart.
type Run = [u64; 2];

#[derive(Serialize, Deserialize)]
enum Progress {
    AwaitedSince(u64),
    Done(Measurement),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Measurements {
    runs: BTreeMap<Run, Progress>,
    pub(super) held: Vec<Completion>,
}

fn run_of(completion: &Completion) -> Option<Run> {
    let run = [completion.begin_ns, completion.agent.into()];
    (completion.what == Completion::KERNEL).then_some(run)
}

impl Measurements {
    pub fn expect(&mut self, run: Run, ns: u64) {
        self.runs.entry(run).or_insert(Progress::AwaitedSince(ns));
        self.trim();
    }

    pub fn insert(&mut self, run: Run, measurement: Measurement) {
        self.runs.insert(run, Progress::Done(measurement));
        self.trim();
    }

    fn trim(&mut self) {
        if self.runs.len() > MAX_RUNS {
            self.runs.pop_first();
        }
    }

    /// Leaves in `completions` those that can be drawn, by their starts. The first that waits
    /// holds back all later ones, because lanes and graphs rely on that order.
    pub fn put_in_order(&mut self, completions: &mut Vec<Completion>, now_ns: u64) {
        completions.append(&mut self.held);
        completions.sort_by_key(|completion| completion.begin_ns);
        let waits = |completion: &Completion| {
            matches!(run_of(completion).and_then(|run| self.runs.get(&run)),
                Some(&Progress::AwaitedSince(ns)) if now_ns.saturating_sub(ns) < PATIENCE_NS)
        };
        if !self.runs.is_empty()
            && let Some(first) = completions.iter().position(waits)
        {
            self.held = completions.split_off(first);
        }
    }

    pub(super) fn take(&mut self, completion: &Completion) -> Option<Measurement> {
        match self.runs.remove(&run_of(completion)?)? {
            Progress::Done(measurement) => Some(measurement),
            Progress::AwaitedSince(_) => None,
        }
    }
}

impl Measurement {
    pub(super) fn annotate(&self, event: &mut Details, catalog: &Catalog, keys: &Keys) {
        match self {
            Self::Counters(values) => {
                for (id, value) in values {
                    if let Some(gauge) = catalog.gauges.get(id) {
                        let key = format!("counter.{}", gauge.name).into();
                        event.value(&key, ValueKind::Double, value.to_bits());
                    }
                }
            }
            Self::ThreadTrace(path) => _ = event.text(&keys.thread_trace, path),
            Self::Failed => {}
        }
    }

    /// A counter's track has its value while the kernel runs.
    pub(super) fn draw(&self, canvas: &mut Canvas, catalog: &Catalog, (begin, end): (u64, u64)) {
        if let Self::Counters(values) = self {
            for &(id, value) in values {
                let track = canvas.track(catalog, Track::Gauge(id));
                canvas.sequence.counter(track, begin, value);
                canvas.sequence.counter(track, end, 0.);
            }
        }
    }
}
