//! What `report`, `merge`, `cut` and `convert` share.

pub mod exchanges;
pub mod hosts;
pub mod output;
mod recent;
mod sorter;
pub mod text;

pub use recent::Recent;
pub use sorter::{Sorted, Sorter};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rocsys_reader::{Batch, Outcome, Trace, Turn};
use std::time::Duration;

/// As [`Trace::read`], with a progress bar if it takes long and stderr is a terminal.
pub fn read(
    trace: &Trace,
    doing: &'static str,
    visit: impl Fn(&Batch, &mut Turn) -> Result<()> + Sync,
) -> Result<Outcome> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(trace.bytes())
        .with_style(style)
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear);
    let done = std::sync::atomic::AtomicU64::new(0);
    trace.read(|batch, turn| {
        let before = done.fetch_add(batch.stored_bytes(), std::sync::atomic::Ordering::Relaxed);
        if bar.elapsed() > Duration::from_millis(300) {
            bar.set_position(before);
        }
        visit(batch, turn)
    })
}

/// What could not be read, a sentence each.
pub fn unread(outcome: &Outcome) -> Vec<String> {
    let mut lines: Vec<_> = outcome.damage.iter().map(ToString::to_string).collect();
    if outcome.gaps > 0 {
        lines.push(format!(
            "the tracing service dropped packets in {}",
            text::count(outcome.gaps, "place")
        ));
    }
    if outcome.skipped > 0 {
        lines.push(format!(
            "{} could not be placed",
            text::count(outcome.skipped, "event")
        ));
    }
    lines
}
