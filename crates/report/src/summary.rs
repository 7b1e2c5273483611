//! The few lines that `run` ends with, within a time budget.

use crate::gather::Gatherer;
use crate::{model, terminal};
use anyhow::{Result, anyhow, ensure};
use rocsys_offline::text::count;
use rocsys_reader::Trace;
use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

const MOST_FINDINGS: usize = 2;
/// No machine reads faster, so a larger trace is not tried.
const BYTES_PER_SECOND: f64 = 200e6;

/// The report's first lines if the traces can be read within `budget`, or else what their first
/// and last instants say. Each line is safe to print, and the last has no line end.
///
/// It returns in time even if the file system stalls, and may leave a thread behind for that.
pub fn summary(paths: &[PathBuf], budget: Duration) -> Result<String> {
    let (deadline, paths) = (Instant::now() + budget, paths.to_vec());
    let (sender, ever_better) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let work = || -> Result<()> {
            let trace = Trace::open(&paths)?;
            sender.send(Ok(from_instants(&trace)?)).ok();
            if trace.bytes() as f64 <= BYTES_PER_SECOND * budget.as_secs_f64()
                && let Ok(lines) = from_events(&trace, deadline)
            {
                sender.send(Ok(lines)).ok();
            }
            Ok(())
        };
        work().map_err(|error| sender.send(Err(error))).ok();
    })?;
    let mut lines = vec![FOR_FIGURES.into()];
    while let Ok(better) =
        ever_better.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        lines = better?;
    }
    Ok(terminal::joined(&lines))
}

const FOR_FIGURES: &str = "`rocsys-perfetto report` gives figures and findings";

fn from_instants(trace: &Trace) -> Result<Vec<String>> {
    let outcome = trace.heads_and_tails()?;
    let traced = model::traced(&outcome);
    let written = traced
        .iter()
        .map(|process| process.end.as_ref()?.number("written"));
    // Without every end there is no telling: that of an uncompressed file is not looked for.
    let Some(written) = written.sum::<Option<u64>>().filter(|_| !traced.is_empty()) else {
        return Ok(vec![FOR_FIGURES.into()]);
    };
    let wholeness = terminal::wholeness(&model::process_problems(&outcome));
    Ok(vec![
        format!("{}; {wholeness}", count(written, "event")),
        FOR_FIGURES.into(),
    ])
}

fn from_events(trace: &Trace, deadline: Instant) -> Result<Vec<String>> {
    let gatherer = Mutex::new(Gatherer::default());
    let outcome = trace.read(|batch, turn| {
        ensure!(Instant::now() < deadline, "out of time");
        turn.in_order(&gatherer, |gatherer| gatherer.add(batch))
    })?;
    let report = gatherer
        .into_inner()
        .map_err(|_| anyhow!("a reading thread panicked"))?
        .finish(&outcome)?;
    let mut lines = terminal::headline(&report);
    lines.extend(
        report
            .findings
            .iter()
            .take(MOST_FINDINGS)
            .map(terminal::finding),
    );
    Ok(lines)
}
