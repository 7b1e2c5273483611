//! One pass over the trace: sums by name, and the intervals that `timeline` needs in time order.

use crate::findings::{Evidence, Findings};
use crate::model::{self, Counter, GraphNode, Hot, ProcessRow, Report, Row, Totals, Transfer};
use crate::tally::{Stat, Tally};
use crate::timeline::{self, Activity, Interval};
use anyhow::Result;
use foldhash::HashMap;
use rocsys_offline::{Recent, Sorter, exchanges, hosts::Hosts};
use rocsys_reader::{Batch, Kind, Outcome, SAMPLE, Slice, Value};
use std::cmp::Reverse;

const MOST_NODES: usize = 500_000;
const MOST_UNFINISHED: usize = 10_000;

#[derive(Default)]
struct Traffic {
    stat: Stat,
    bytes: u64,
    bus_bytes: f64,
}

#[derive(Default)]
pub struct Gatherer {
    kernels: Tally<Stat>,
    calls: Tally<Stat>,
    ranges: Tally<Stat>,
    gpu_ranges: Tally<Stat>,
    copies: Tally<Traffic>,
    collectives: Tally<Traffic>,
    /// By graph, node and kernel.
    nodes: HashMap<(u64, u64, u32), Stat>,
    /// By counter, then by kernel: dispatches and total.
    sampled_functions: Tally<Stat>,
    instructions: Tally<Stat>,
    counters: Tally<HashMap<u32, (u64, f64)>>,
    /// When each flow began.
    launches: Recent<u64, u64>,
    latency: Stat,
    no_record: u64,
    intervals: Sorter<Interval>,
    exchanges: exchanges::Collector,
    evidence: Evidence,
}

impl Gatherer {
    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        for event in batch.events() {
            for flow in event
                .flows()
                .iter()
                .filter(|flow| !flow.terminates && !exchanges::is_merged_flow(flow.id))
            {
                let begin = event.partner().filter(|_| event.kind() == Kind::End);
                self.launches.insert(flow.id, begin.unwrap_or(event).time());
            }
            if let Some(slice) = event.slice() {
                self.add_slice(slice)?;
            }
        }
        let is_work = |slice: &Slice| {
            is_call(slice.category()) || matches!(slice.category(), "executing" | "kernel_dispatch")
        };
        for slice in batch.unfinished().filter(is_work).take(MOST_UNFINISHED) {
            self.evidence.unfinished.push(slice.begin.keep());
        }
        Ok(())
    }

    fn add_slice(&mut self, slice: Slice) -> Result<()> {
        self.exchanges.add(slice)?;
        let ns = slice.duration().unwrap_or(0);
        let (activity, name) = match slice.category() {
            category if is_call(category) => {
                let (name, stat) = self.calls.entry(slice.name());
                stat.add(ns);
                if slice.name().starts_with("hipMemcpy") && !slice.name().contains("Async") {
                    self.evidence.synchronous.add(slice, 0);
                }
                (Activity::Call, name)
            }
            "kernel_dispatch" => return self.add_kernel(slice, ns),
            "memory_copy" => return self.add_copy(slice, ns),
            "marker_api" if !slice.is_instant() => {
                let (name, stat) = self.ranges.entry(slice.name());
                stat.add(ns);
                (Activity::Range, name)
            }
            other => {
                match other {
                    "marker_gpu" => self.gpu_ranges.entry(slice.name()).1.add(ns),
                    "graph_replay" => drop(self.launch_time(slice)),
                    SAMPLE => self.sampled_functions.entry(slice.name()).1.add(0),
                    "pc_sample" => self.instructions.entry(&instruction(slice)).1.add(0),
                    "no_record" => self.no_record += 1,
                    _ => {}
                }
                return Ok(());
            }
        };
        if ns >= timeline::SHORTEST_HOST_NS {
            self.intervals
                .push(Interval::new(slice, activity, name, None))?;
        }
        Ok(())
    }

    fn launch_time(&mut self, slice: Slice) -> Option<u64> {
        slice
            .flows()
            .filter(|flow| flow.terminates)
            .find_map(|flow| self.launches.remove(&flow.id))
    }

    fn add_kernel(&mut self, slice: Slice, ns: u64) -> Result<()> {
        let (name, stat) = self.kernels.entry(slice.name());
        stat.add(ns);
        let (mut agent, mut graph, mut node, mut collective) = (0, None, None, None);
        for (key, value) in slice.args() {
            match key {
                "agent" => agent = value.as_u64().unwrap_or(0),
                "graph" => graph = value.as_u64(),
                "node" => node = value.as_u64(),
                "collective" => collective = value.into_text(),
                _ if let Some(counter) = key.strip_prefix("counter.") => {
                    let (dispatches, total) =
                        self.counters.entry(counter).1.entry(name).or_default();
                    *dispatches += 1;
                    *total += value.as_f64().unwrap_or(0.0);
                }
                _ => {}
            }
        }
        if let Some(key) = graph.zip(node).map(|(graph, node)| (graph, node, name))
            && (self.nodes.len() < MOST_NODES || self.nodes.contains_key(&key))
        {
            self.nodes.entry(key).or_default().add(ns);
        }
        if let Some(function) = collective {
            let label = if slice.arg("fused").is_some() {
                format!("{function} (fused)")
            } else {
                function.into()
            };
            let (traffic, bytes) = (
                self.collectives.entry(&label).1,
                slice.number("bytes").unwrap_or(0),
            );
            traffic.add(ns, bytes);
            traffic.bus_bytes +=
                bytes as f64 * bus_factor(function, slice.number("ranks").unwrap_or(1));
        }
        let launched = self.launch_time(slice);
        if let Some(launched) = launched {
            self.latency.add(slice.start().saturating_sub(launched));
        }
        // With the RCCL source off, the name is all that there is.
        let communicates = collective.is_some()
            || ["ncclDevKernel", "ncclKernel", "rcclGenericKernel"]
                .iter()
                .any(|stem| slice.name().starts_with(stem));
        let activity = if communicates {
            Activity::Communication
        } else {
            Activity::Compute
        };
        self.intervals
            .push(Interval::new(slice, activity, agent as u32, launched))
    }

    fn add_copy(&mut self, slice: Slice, ns: u64) -> Result<()> {
        self.launch_time(slice);
        let bytes = slice.number("bytes").unwrap_or(0);
        self.copies.entry(slice.name()).1.add(ns, bytes);
        if slice.arg("pinned").as_ref().and_then(Value::as_u64) == Some(0) {
            self.evidence.pageable.add(slice, bytes);
        }
        match slice
            .number("agent")
            .or_else(|| Some(slice.track().agent()?.0))
        {
            Some(agent) => {
                self.intervals
                    .push(Interval::new(slice, Activity::Copy, agent as u32, None))
            }
            None => Ok(()),
        }
    }

    pub fn finish(self, outcome: &Outcome) -> Result<Report> {
        let (intervals, hosts) = (self.intervals.finish(), Hosts::new(&outcome.processes));
        let mut uses = timeline::sweep(&intervals, &outcome.processes)?;
        uses.sort_by_key(|used| {
            (
                outcome.processes[used.process].rank(),
                used.process,
                used.figures.agent,
            )
        });

        let mut findings = Findings::new(&outcome.processes, &hosts);
        findings.add_evidence(&self.evidence);
        findings.add_gpus(&uses, &intervals, [&self.calls, &self.ranges])?;
        findings.add_exchanges(&self.exchanges.finish())?;

        let kernel = |id: u32| self.kernels.rows[id as usize].0.clone();
        let node = |((graph, node, name), stat)| GraphNode {
            graph,
            node,
            row: Row {
                name: kernel(name),
                stat,
            },
        };
        let mut graph_nodes: Vec<_> = self.nodes.into_iter().map(node).collect();
        graph_nodes.sort_by_key(|one| (Reverse(one.row.stat.total_ns), one.graph, one.node));
        let mut counters = Vec::new();
        for (counter, kernels) in &self.counters.rows {
            for (&name, &(dispatches, total)) in kernels {
                let longest_first = (Reverse(self.kernels.rows[name as usize].1.total_ns), name);
                counters.push((
                    longest_first,
                    Counter {
                        kernel: kernel(name),
                        counter: counter.clone(),
                        dispatches,
                        total,
                    },
                ));
            }
        }
        counters.sort_by_key(|row| row.0);

        let (kernels, calls) = (rows(self.kernels), rows(self.calls));
        let ends = outcome
            .processes
            .iter()
            .filter_map(|one| Some(hosts.since_start(one.index, one.span?.1)));
        let totals = Totals {
            duration_ns: ends.max().unwrap_or(0),
            calls: calls.iter().map(|row| row.stat.count).sum(),
            kernels: kernels.iter().map(|row| row.stat.count).sum(),
            kernel_ns: kernels
                .iter()
                .map(|row| row.stat.total_ns)
                .fold(0, u64::saturating_add),
            copies: self.copies.rows.iter().map(|row| row.1.stat.count).sum(),
            gpu_idle_ns: uses
                .iter()
                .map(|used| used.figures.idle_ns)
                .fold(0, u64::saturating_add),
            no_record: self.no_record,
        };
        let problems = [
            rocsys_offline::unread(outcome),
            model::process_problems(outcome),
        ]
        .concat();
        let processes: Vec<_> = model::traced(outcome)
            .into_iter()
            .map(ProcessRow::new)
            .collect();
        Ok(Report {
            whole: problems.is_empty() && !processes.is_empty(),
            problems,
            totals,
            processes,
            gpus: uses.into_iter().map(|used| used.figures).collect(),
            kernels,
            calls,
            launch_latency: self.latency,
            copies: transfers(self.copies, false),
            collectives: transfers(self.collectives, true),
            graph_nodes,
            ranges: rows(self.ranges),
            gpu_ranges: rows(self.gpu_ranges),
            counters: counters.into_iter().map(|row| row.1).collect(),
            hot_functions: hottest(self.sampled_functions),
            hot_instructions: hottest(self.instructions),
            findings: findings.finish(),
            baseline: None,
        })
    }
}

/// A PC sample's kernel and offset, and its source line if that is known.
fn instruction(sample: Slice) -> String {
    let (kernel, offset) = (sample.name(), sample.number("offset").unwrap_or(0));
    match sample.arg("source") {
        Some(source) => format!("{kernel}+{offset:#x} ({source})"),
        None => format!("{kernel}+{offset:#x}"),
    }
}

fn hottest(tally: Tally<Stat>) -> Vec<Hot> {
    let hot = |(name, stat): (String, Stat)| Hot {
        name,
        samples: stat.count,
    };
    let mut rows: Vec<_> = tally.rows.into_iter().map(hot).collect();
    rows.sort_by_key(|row| Reverse(row.samples));
    rows
}

impl Traffic {
    fn add(&mut self, ns: u64, bytes: u64) {
        self.stat.add(ns);
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

#[inline]
fn is_call(category: &str) -> bool {
    matches!(
        category,
        "hip_api" | "hsa_api" | "rccl_api" | "mpi" | "process" | "pthread" | "numa" | "vaapi"
    )
}

/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines them.
fn bus_factor(function: &str, ranks: u64) -> f64 {
    let to_others = 1.0 - 1.0 / ranks.max(1) as f64;
    match function
        .trim_start_matches("nccl")
        .to_ascii_lowercase()
        .as_str()
    {
        "allreduce" => 2.0 * to_others,
        "allgather" | "reducescatter" | "alltoall" | "alltoallv" | "gather" | "scatter" => {
            to_others
        }
        _ => 1.0,
    }
}

fn rows(tally: Tally<Stat>) -> Vec<Row> {
    let mut rows: Vec<_> = tally
        .rows
        .into_iter()
        .map(|(name, stat)| Row { name, stat })
        .collect();
    rows.sort_by_key(|row| Reverse(row.stat.total_ns));
    rows
}

fn transfers(tally: Tally<Traffic>, has_bus: bool) -> Vec<Transfer> {
    let transfer = |(
        name,
        Traffic {
            stat,
            bytes,
            bus_bytes,
        },
    )| {
        let rate = |bytes: f64| (stat.total_ns > 0).then(|| bytes * 1e9 / stat.total_ns as f64);
        Transfer {
            row: Row { name, stat },
            bytes,
            bytes_per_second: rate(bytes as f64),
            bus_bytes_per_second: rate(bus_bytes).filter(|_| has_bus),
        }
    };
    let mut rows: Vec<_> = tally.rows.into_iter().map(transfer).collect();
    rows.sort_by_key(|transfer| Reverse(transfer.row.stat.total_ns));
    rows
}
