//! What a report holds. This is also the shape of its JSON.

use crate::tally::Stat;
use rocsys_offline::text::{self, count};
use rocsys_reader::{Outcome, Process};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub whole: bool,
    /// Why it is not whole.
    pub problems: Vec<String>,
    pub totals: Totals,
    pub processes: Vec<ProcessRow>,
    pub gpus: Vec<Gpu>,
    pub kernels: Vec<Row>,
    pub calls: Vec<Row>,
    pub launch_latency: Stat,
    pub copies: Vec<Transfer>,
    pub collectives: Vec<Transfer>,
    pub graph_nodes: Vec<GraphNode>,
    pub ranges: Vec<Row>,
    pub gpu_ranges: Vec<Row>,
    pub counters: Vec<Counter>,
    pub hot_functions: Vec<Hot>,
    pub hot_instructions: Vec<Hot>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
}

/// Where samples landed.
#[derive(Serialize)]
pub struct Hot {
    pub name: String,
    pub samples: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Totals {
    pub duration_ns: u64,
    pub calls: u64,
    pub kernels: u64,
    pub kernel_ns: u64,
    pub copies: u64,
    pub gpu_idle_ns: u64,
    /// Launches for which the runtime gave no completion record.
    pub no_record: u64,
}

#[derive(Serialize)]
pub struct ProcessRow {
    pub name: String,
    pub host: String,
    pub pid: u64,
    pub rank: Option<u64>,
    pub end: Option<String>,
    pub written: Option<u64>,
    pub lost: Option<u64>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    #[serde(flatten)]
    pub stat: Stat,
}

/// One process's use of one GPU. The four shares add up to `span_ns`.
#[derive(Clone, Default, Serialize)]
pub struct Gpu {
    pub process: String,
    pub agent: u32,
    pub span_ns: u64,
    pub compute_ns: u64,
    /// Only while nothing computes.
    pub communication_ns: u64,
    /// Only while no kernel runs.
    pub copy_ns: u64,
    pub idle_ns: u64,
    pub overlapped_communication_ns: u64,
}

#[derive(Serialize)]
pub struct Transfer {
    #[serde(flatten)]
    pub row: Row,
    pub bytes: u64,
    pub bytes_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bus_bytes_per_second: Option<f64>,
}

#[derive(Serialize)]
pub struct GraphNode {
    pub graph: u64,
    pub node: u64,
    #[serde(flatten)]
    pub row: Row,
}

#[derive(Serialize)]
pub struct Counter {
    pub kernel: String,
    pub counter: String,
    pub dispatches: u64,
    pub total: f64,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub process: String,
    /// Since the trace's first event.
    pub at_ns: u64,
    /// On the trace's own clock.
    pub ts: u64,
    /// The time that it is about.
    pub cost_ns: u64,
    pub text: String,
}

#[derive(Serialize)]
pub struct Comparison {
    pub problems: Vec<String>,
    pub totals: Totals,
    pub kernels: Vec<Change>,
    pub calls: Vec<Change>,
    pub ranges: Vec<Change>,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub before: Stat,
    pub after: Stat,
}

/// Ours, by rank.
pub fn traced(outcome: &Outcome) -> Vec<&Process> {
    let mut traced: Vec<_> = outcome
        .processes
        .iter()
        .filter(|one| one.start.is_some() || one.end.is_some())
        .collect();
    traced.sort_by_key(|process| process.rank());
    traced
}

impl ProcessRow {
    pub fn new(process: &Process) -> Self {
        let end = process.end.as_deref();
        Self {
            name: process.name.clone(),
            host: process.host().into(),
            pid: process.original_pid(),
            rank: process.rank(),
            end: end.and_then(|end| end.text("end")).map(Into::into),
            written: end.and_then(|end| end.number("written")),
            lost: end.and_then(|end| end.number("lost")),
        }
    }
}

/// What the processes' own instants say against the trace's being whole.
pub fn process_problems(outcome: &Outcome) -> Vec<String> {
    let mut problems = Vec::new();
    for process in traced(outcome) {
        let row = ProcessRow::new(process);
        let mut add =
            |problem: &str| problems.push(format!("{} {problem}", text::process(process)));
        match row.end.as_deref() {
            _ if process.end.is_none() => add("has no end: it is still running, or it died"),
            Some("recovered") => add("died, and its trace was recovered"),
            _ => {}
        }
        if let Some(lost @ 1..) = row.lost {
            add(&format!("lost {}", count(lost, "event")));
        }
        if process.lacks_pieces() || process.start.is_none() {
            add("lacks an earlier part");
        }
        if let Some(selection) = process.start.as_ref().and_then(|start| start.text("cut")) {
            add(&format!("was cut to {selection}"));
        }
    }
    problems
}
