//! A part of a trace that opens alone.

mod copy;
mod selection;

use crate::clocks::Alignment;
use crate::survey::Survey;
use crate::writer::Writer;
use anyhow::{Result, bail, ensure};
use copy::Filter;
use foldhash::{HashMap, HashSet};
use rocsys_offline::output::ensure_free;
use rocsys_offline::text::duration;
use rocsys_reader::{Process, Trace, Value, limits};
use selection::Windows;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Stands for the counters, which have no category.
const COUNTERS: &str = "counters";

#[derive(clap::Args)]
pub struct Args {
    /// Trace files or folders
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, default_value = "cut.pftrace", value_name = "FILE")]
    output: PathBuf,
    /// Keep from this time after the trace's first event, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = selection::time)]
    from: Option<u64>,
    /// Keep up to this time
    #[arg(long, value_name = "TIME", value_parser = selection::time)]
    to: Option<u64>,
    /// Keep the time of the ROCTx ranges with this text, and of their GPU work; may be repeated
    #[arg(long, value_name = "TEXT")]
    range: Vec<String>,
    /// Keep these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = selection::ranks)]
    rank: Vec<RangeInclusive<u64>>,
    /// Keep these categories, such as kernel_dispatch,memory_copy,counters
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = selection::category)]
    category: Vec<String>,
}

impl Args {
    fn wants_rank(&self, process: &Process) -> bool {
        self.rank.is_empty()
            || process
                .rank()
                .is_some_and(|rank| self.rank.iter().any(|ranks| ranks.contains(&rank)))
    }

    /// What was left out of each process that is kept.
    fn description(&self) -> Option<String> {
        let mut parts = Vec::from_iter(self.from.map(|from| format!("from {}", duration(from))));
        parts.extend(self.to.map(|to| format!("up to {}", duration(to))));
        parts.extend(self.range.iter().map(|range| format!("range \"{range}\"")));
        parts.extend(self.category.iter().cloned());
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

pub fn run(mut args: Args) -> Result<()> {
    args.output = crate::with_extension(args.output);
    ensure!(
        args.from.unwrap_or(0) <= args.to.unwrap_or(u64::MAX),
        "--from is after --to"
    );
    let trace = Trace::open(&args.traces)?;
    ensure_free(&args.output, false)?;

    let (mut late_ends, mut ranges) = (HashMap::default(), HashMap::<usize, Vec<_>>::default());
    let mut categories = BTreeSet::from([COUNTERS.to_owned()]);
    let mut unseen_ranges: HashSet<_> = args.range.iter().cloned().collect();
    let survey = Survey::read(&trace, |slice, began_earlier| {
        let end = slice
            .duration()
            .map_or(limits::TIME, |ns| slice.start() + ns);
        if began_earlier {
            late_ends.insert(slice.begin.position(), end);
        }
        if !args.category.is_empty() && !categories.contains(slice.category()) {
            categories.insert(slice.category().into());
        }
        if args.range.iter().any(|range| range == slice.name())
            && slice.category().starts_with("marker_")
        {
            unseen_ranges.remove(slice.name());
            ranges
                .entry(slice.track().process)
                .or_default()
                .push((slice.start(), end));
        }
        Ok(())
    })?;
    if let Some(category) = args.category.iter().find(|&one| !categories.contains(one)) {
        let known = Vec::from_iter(categories).join(", ");
        bail!("the trace has no category `{category}`; it has {known}");
    }
    if let Some(range) = unseen_ranges.iter().min() {
        bail!("the trace has no ROCTx range \"{range}\"");
    }
    ensure!(
        survey
            .outcome
            .processes
            .iter()
            .any(|process| args.wants_rank(process)),
        "the trace has none of those ranks"
    );

    let windows = |process: &Process| {
        let Some(span) = process.span.filter(|_| args.wants_rank(process)) else {
            return Windows::default();
        };
        let on_own_clock = |time: u64| {
            survey
                .hosts
                .origin(process.index)
                .saturating_add_unsigned(time)
        };
        let to = on_own_clock(args.to.unwrap_or(u64::MAX)).min(span.1 as i64);
        let spans = if args.range.is_empty() {
            vec![span]
        } else {
            ranges.remove(&process.index).unwrap_or_default()
        };
        Windows::new(spans, (on_own_clock(args.from.unwrap_or(0)), to))
    };
    let windows: Vec<_> = survey.outcome.processes.iter().map(windows).collect();
    let mut processes = survey.in_rank_order();
    let length = processes
        .iter()
        .filter_map(|one| Some(survey.hosts.since_start(one.index, one.span?.1)))
        .max();
    processes.retain(|process| windows[process.index].span().is_some());
    ensure!(
        !processes.is_empty(),
        "nothing is selected; the trace is {} long",
        duration(length.unwrap_or(0))
    );

    let clocks =
        Alignment::by_wall_clock(&survey.hosts, survey.hosts.of_process[processes[0].index])
            .clocks();
    let mut writer = Writer::new(&survey, &processes, &clocks, &args.output)?;
    for part in writer.parts.iter_mut().flatten() {
        part.span = windows[part.identity.process.index]
            .span()
            .unwrap_or_default();
        part.notes
            .extend(args.description().map(|text| ("cut", Value::Text(text))));
    }
    let filter = Filter {
        windows,
        late_ends,
        categories: args.category,
    };
    let (last_piece, events) = copy::copy(&trace, &filter, &writer)?;
    writer.finish(last_piece, events)
}
