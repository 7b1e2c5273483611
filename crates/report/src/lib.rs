//! The `report` command: figures and findings from a trace.
//!
//! `gather` reads the trace once. `timeline` sweeps the GPUs' work in time order, `findings` draws
//! conclusions, and the result is a `model::Report`, which is printed as JSON or by `terminal`.

mod compare;
mod findings;
mod gather;
mod model;
mod summary;
mod tally;
mod terminal;
mod timeline;

pub use summary::summary;

use anyhow::{Result, ensure};
use gather::Gatherer;
use model::Report;
use rocsys_offline::text;
use rocsys_reader::Trace;
use std::path::PathBuf;
use std::sync::Mutex;

#[derive(clap::Args)]
pub struct Args {
    /// Trace files or folders
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Print JSON, with every row of every table
    #[arg(long)]
    json: bool,
    /// Compare with this earlier run; may be repeated
    #[arg(long, value_name = "TRACE")]
    baseline: Vec<PathBuf>,
    /// Rows in each table
    #[arg(long, default_value_t = 10, value_name = "N")]
    top: usize,
}

pub fn run(args: Args) -> Result<()> {
    let (trace, baseline) = (Trace::open(&args.traces)?, Trace::open(&args.baseline)?);
    let mut report = analyse(&trace)?;
    if !baseline.files.is_empty() {
        report.baseline = Some(compare::compare(&analyse(&baseline)?, &report));
    }
    let printed = if args.json {
        serde_json::to_string_pretty(&report)? + "\n"
    } else {
        terminal::render(&report, args.top)
    };
    text::unless_pipe_closed(text::print(printed.as_bytes()))
}

fn analyse(trace: &Trace) -> Result<Report> {
    let gatherer = Mutex::new(Gatherer::default());
    let outcome = rocsys_offline::read(trace, "reading", |batch, turn| {
        turn.in_order(&gatherer, |gatherer| gatherer.add(batch))
    })?;
    let report = gatherer
        .into_inner()
        .expect("no panic while reading")
        .finish(&outcome)?;
    let is_ours = !report.processes.is_empty() || report.totals.calls + report.totals.kernels > 0;
    ensure!(
        is_ours || !report.problems.is_empty(),
        "{} holds nothing that rocsys-perfetto recorded",
        trace.files[0].path.display()
    );
    Ok(report)
}
