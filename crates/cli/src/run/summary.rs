//! What `run` says when the program has ended.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use super::notes::Outcome;
use crate::{
    program_file, recover,
    text::{self, say},
    traces, view,
};

/// Of a longer list, only the start is printed.
const MOST_LISTED: usize = 4;
/// Traces that take longer to read are described by their first and last instants.
const READING_BUDGET: Duration = Duration::from_millis(25);

pub fn print(outcome: &Outcome, program: &OsStr, quiet: bool) {
    say_some(outcome.problems.iter().cloned(), "problem");
    if !outcome.has_news {
        let name = program.display();
        let why = match program_file::locate(program).and_then(|file| program_file::obstacle(&file))
        {
            Some(obstacle) => format!("{name} {obstacle}"),
            None => format!("neither {name} nor a process that it started on this host used ROCm"),
        };
        say(format_args!("nothing was recorded: {why}"));
    }
    let recovered = outcome.recovered.iter();
    let recovered = recovered.filter(|one| !quiet || one.totals.lost > 0);
    say_some(recovered.map(recover::describe), "recovered trace");
    if !quiet && !outcome.traces.is_empty() {
        say(describe(outcome));
    }
}

fn say_some(mut lines: impl Iterator<Item = String>, noun: &str) {
    lines.by_ref().take(MOST_LISTED).for_each(say);
    if let rest @ 1.. = lines.count() {
        let rest = text::count(rest, &format!("more {noun}"));
        say(format_args!("and {rest}"));
    }
}

fn describe(outcome: &Outcome) -> String {
    let traces = &outcome.traces[..];
    let (mut lines, to_open);
    if let [only] = traces {
        lines = vec![format!("wrote {}", with_size(only))];
        to_open = text::typed(only);
    } else {
        let folder = text::typed(common_folder(traces));
        lines = vec![format!("wrote {} traces in {folder}", traces.len())];
        let listed = &traces[..traces.len().min(MOST_LISTED)];
        lines.extend(listed.iter().map(|trace| with_size(trace)));
        to_open = if listed == traces {
            let names: Vec<_> = traces.iter().map(|trace| text::typed(trace)).collect();
            let flag = if view::fit_together(traces) {
                "--together "
            } else {
                ""
            };
            format!("{flag}{}", names.join(" "))
        } else {
            lines.push(format!("and {} more", traces.len() - listed.len()));
            folder
        };
    }
    if let Ok(contents) = rocsys_report::summary(traces, READING_BUDGET) {
        lines.extend(contents.lines().map(Into::into));
    }
    if outcome.still_running > 0 {
        let unfinished = text::count(outcome.still_running, "trace");
        lines.push(format!("still being written: {unfinished}"));
    }
    lines.push(format!("open with: rocsys-perfetto view {to_open}"));
    lines.join("\n  ")
}

fn with_size(first: &Path) -> String {
    let pieces = traces::pieces(first);
    let files = pieces.iter().filter_map(|piece| piece.metadata().ok());
    let size = text::size(files.map(|file| file.len()).sum());
    match pieces.len() {
        1 => format!("{} ({size})", text::typed(first)),
        pieces => format!("{} ({size} in {pieces} pieces)", text::typed(first)),
    }
}

fn common_folder(traces: &[PathBuf]) -> &Path {
    let holds_all = |folder: &&Path| traces.iter().all(|trace| trace.starts_with(folder));
    let mut folders = traces[0].ancestors().skip(1);
    folders.find(holds_all).unwrap_or(Path::new("/"))
}
