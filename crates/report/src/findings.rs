//! Conclusions, each with its evidence and its time. docs/report.md states the thresholds.

use crate::model::Finding;
use crate::tally::{Stat, Tally};
use crate::timeline::{GpuUse, Interval, SHORTEST_GAP_NS, SHORTEST_HOST_NS};
use anyhow::Result;
use rocsys_offline::text::{self, count, duration, size};
use rocsys_offline::{Sorted, exchanges::Exchanges, hosts::Hosts};
use rocsys_reader::{Batch, Process, Slice};
use std::cmp::Reverse;

/// Of each kind, only the worst are given.
const MOST_OF_A_KIND: usize = 3;
const MOST_UNFINISHED: usize = 16;
/// Less time than this is worth no finding.
const NOTABLE_NS: u64 = 10_000_000;
const NOTABLE_SYNCHRONOUS_COPIES: u64 = 10;
const NOTABLE_PAGEABLE_BYTES: u64 = 1 << 20;

/// Slices of one kind, and the longest of them.
#[derive(Default)]
pub struct Occurrences {
    stat: Stat,
    bytes: u64,
    longest: Option<Batch>,
}

impl Occurrences {
    pub fn add(&mut self, slice: Slice, bytes: u64) {
        let ns = slice.duration().unwrap_or(0);
        if self.longest.is_none() || ns > self.stat.max_ns {
            self.longest = Some(slice.begin.keep());
        }
        self.stat.add(ns);
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

#[derive(Default)]
pub struct Evidence {
    pub synchronous: Occurrences,
    pub pageable: Occurrences,
    pub unfinished: Vec<Batch>,
}

pub struct Findings<'a> {
    processes: &'a [Process],
    hosts: &'a Hosts,
    found: Vec<Finding>,
}

fn is_notable(ns: u64, whole_ns: u64) -> bool {
    ns >= NOTABLE_NS && ns >= whole_ns / 10
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The uses with the highest costs, of those that have one.
fn worst(uses: &[GpuUse], cost: impl Fn(&GpuUse) -> Option<u64>) -> Vec<(u64, &GpuUse)> {
    let mut costs: Vec<_> = uses
        .iter()
        .filter_map(|used| Some((cost(used)?, used)))
        .collect();
    costs.sort_by_key(|(cost, _)| Reverse(*cost));
    costs.truncate(MOST_OF_A_KIND);
    costs
}

impl<'a> Findings<'a> {
    pub fn new(processes: &'a [Process], hosts: &'a Hosts) -> Self {
        Self {
            processes,
            hosts,
            found: Vec::new(),
        }
    }

    /// What never finished comes first, then the rest by cost.
    pub fn finish(mut self) -> Vec<Finding> {
        self.found
            .sort_by_key(|finding| (finding.kind != "unfinished", Reverse(finding.cost_ns)));
        self.found
    }

    fn add(&mut self, kind: &'static str, (process, ts): (usize, u64), cost_ns: u64, text: String) {
        let at_ns = self.hosts.since_start(process, ts);
        self.found.push(Finding {
            kind,
            process: text::process(&self.processes[process]),
            at_ns,
            ts,
            cost_ns,
            text,
        });
    }

    pub fn add_evidence(&mut self, evidence: &Evidence) {
        let Occurrences { stat, longest, .. } = &evidence.synchronous;
        if let Some(call) = longest.as_ref().map(Batch::kept)
            && stat.count >= NOTABLE_SYNCHRONOUS_COPIES
        {
            let text = format!(
                "{} held the host for {}; the longest was {} ({}). An asynchronous copy lets it go on",
                count(stat.count, "synchronous copy"),
                duration(stat.total_ns),
                call.name(),
                duration(stat.max_ns),
            );
            self.add(
                "synchronous_copies",
                (call.track().process, call.time()),
                stat.total_ns,
                text,
            );
        }
        let Occurrences {
            stat,
            longest,
            bytes,
        } = &evidence.pageable;
        if let Some(copy) = longest.as_ref().map(Batch::kept)
            && *bytes >= NOTABLE_PAGEABLE_BYTES
        {
            let text = format!(
                "{} moved {} of pageable memory in {}; the longest took {}. Memory from hipHostMalloc needs no staging",
                count(stat.count, "copy"),
                size(*bytes),
                duration(stat.total_ns),
                duration(stat.max_ns),
            );
            self.add(
                "pageable_copies",
                (copy.track().process, copy.time()),
                stat.total_ns,
                text,
            );
        }

        let mut unfinished: Vec<_> = evidence.unfinished.iter().map(Batch::kept).collect();
        unfinished.sort_by_key(|begin| {
            (
                begin.track().agent().is_none(),
                self.hosts.since_start(begin.track().process, begin.time()),
            )
        });
        for begin in unfinished.into_iter().take(MOST_UNFINISHED) {
            let (track, last) = (begin.track(), begin.process().span.unwrap_or_default().1);
            let what = match (track.agent(), track.tid()) {
                (Some((agent, _)), _) => {
                    format!("kernel {} on GPU {agent} had not finished", begin.name())
                }
                (_, tid) => format!(
                    "{} on thread {} had not returned",
                    begin.name(),
                    tid.unwrap_or(0)
                ),
            };
            let ns = last.saturating_sub(begin.time());
            self.add(
                "unfinished",
                (track.process, begin.time()),
                ns,
                format!("{what} when the trace stops, {} later", duration(ns)),
            );
        }
    }

    /// `names` are the tallies of calls and of ranges.
    pub fn add_gpus(
        &mut self,
        uses: &[GpuUse],
        intervals: &Sorted<Interval>,
        names: [&Tally<Stat>; 2],
    ) -> Result<()> {
        let notable = |ns: u64, used: &GpuUse| is_notable(ns, used.figures.span_ns).then_some(ns);
        for (ns, used) in worst(uses, |used| notable(used.gap_ns, used)) {
            let (gpu, (longest, start)) = (&used.figures, used.longest_gap);
            let text = format!(
                "GPU {} sat idle for {} ({} of its time) in {} of {} or more. In the longest ({}), {}",
                gpu.agent,
                duration(ns),
                percent(ns, gpu.span_ns),
                count(used.gaps, "gap"),
                duration(SHORTEST_GAP_NS),
                duration(longest),
                host_during(used.process, (start, start + longest), intervals, names)?,
            );
            self.add("gpu_gaps", (used.process, start), ns, text);
        }
        for (ns, used) in worst(uses, |used| notable(used.launch_bound.idle_ns, used)) {
            let stretch = used.launch_bound;
            let text = format!(
                "GPU {} waited for launches: over {} in {} it was idle {} of the time. Fuse them, or replay a graph",
                used.figures.agent,
                count(stretch.kernels, "short kernel"),
                duration(stretch.ns),
                percent(ns, stretch.ns),
            );
            self.add("launch_bound", (used.process, stretch.start), ns, text);
        }
        for (ns, used) in worst(uses, |used| notable(used.figures.communication_ns, used)) {
            let gpu = &used.figures;
            let text = format!(
                "GPU {} communicated for {} ({} of its time) with no compute beside it; {} was overlapped",
                gpu.agent,
                duration(ns),
                percent(ns, gpu.span_ns),
                duration(gpu.overlapped_communication_ns),
            );
            self.add(
                "exposed_communication",
                (used.process, used.longest_collective.1),
                ns,
                text,
            );
        }
        Ok(())
    }

    /// The members of a collective leave together, so the one that spent least time in it came
    /// last. That holds whatever the hosts' clocks say.
    pub fn add_exchanges(&mut self, exchanges: &Exchanges) -> Result<()> {
        let mut late = vec![(Stat::default(), 0); self.processes.len()];
        let (mut collectives, mut total_ns, mut waited_ns) = (0, 0u64, 0u64);
        exchanges.for_each(|members| {
            let spent = members
                .iter()
                .filter(|one| one.gives() && one.waits())
                .map(|one| (one.end - one.start, one.process, one.start));
            if let Some(((shortest, process, start), (longest, ..))) =
                spent.clone().min().zip(spent.max())
            {
                let (stat, worst_at) = &mut late[process as usize];
                stat.add(longest - shortest);
                if stat.max_ns == longest - shortest {
                    *worst_at = start;
                }
                collectives += 1;
                total_ns = total_ns.saturating_add(longest);
                waited_ns = waited_ns.saturating_add(longest - shortest);
            }
            Ok(())
        })?;
        let latest = late
            .into_iter()
            .enumerate()
            .max_by_key(|(_, (stat, _))| stat.total_ns);
        if let Some((process, (stat, at))) = latest
            && is_notable(stat.total_ns, total_ns)
            && stat.total_ns >= waited_ns / 3 * 2
        {
            let text = format!(
                "the others waited {} for {}, which came last to {} of {}, by up to {}",
                duration(stat.total_ns),
                text::process(&self.processes[process]),
                stat.count,
                count(collectives, "collective"),
                duration(stat.max_ns),
            );
            self.add("straggler", (process, at), stat.total_ns, text);
        }
        Ok(())
    }
}

/// Names the call and the range that cover most of a gap; of nested ones, the innermost.
fn host_during(
    process: usize,
    (start, end): (u64, u64),
    intervals: &Sorted<Interval>,
    names: [&Tally<Stat>; 2],
) -> Result<String> {
    let (mut call, mut range) = (None, None);
    for interval in intervals.iter() {
        let interval = interval?;
        let covered = interval
            .end
            .min(end)
            .saturating_sub(interval.start.max(start));
        match interval.host_kind_in(process) {
            Some(0) if covered > 0 => {
                call = call.max(Some((covered, interval.start, interval.subject)))
            }
            Some(1) if covered > (end - start) / 2 => {
                range = range.max(Some((interval.start, interval.subject)))
            }
            _ => {}
        }
    }
    let name = |kind: usize, id: u32| &names[kind].rows[id as usize].0;
    let mut text = match call {
        Some((ns, _, id)) if ns >= (end - start) / 2 => {
            format!("the host spent {} in {}", duration(ns), name(0, id))
        }
        Some((ns, _, id)) => format!(
            "the host's longest call was {} ({})",
            name(0, id),
            duration(ns)
        ),
        None => format!(
            "the host made no traced call of {} or more",
            duration(SHORTEST_HOST_NS)
        ),
    };
    if let Some((_, id)) = range {
        text += &format!(", within the range \"{}\"", name(1, id));
    }
    Ok(text)
}
