//! `recover`: completes the traces of processes that died.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use rocsys_settings::Settings;
use tracer::command::recovery::{self, Recovered};

use crate::{text, traces};

#[derive(clap::Args)]
pub struct Args {
    /// Trace files, any of their pieces, or folders of them
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The folder that the traced processes were given, if not the default
    #[arg(long, value_name = "FOLDER")]
    recovery_dir: Option<String>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let flag = args.recovery_dir.map(|folder| ("recovery_dir", folder));
    let recovery_dir = Settings::load(flag.as_slice())?.recovery_dir;
    let files = traces::files(&args.traces)?;
    let firsts: BTreeSet<_> = files.iter().map(|file| traces::first_piece(file)).collect();

    let (mut status, mut without_data) = (ExitCode::SUCCESS, Vec::new());
    for first in &firsts {
        match recover(first, &recovery_dir) {
            Ok(Some(recovered)) => text::say(describe(&recovered)),
            Ok(None) => without_data.push(first),
            Err(error) => {
                let trace = text::typed(first);
                text::say(format_args!("cannot recover {trace}: {error:#}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    if !without_data.is_empty() {
        let which = match without_data[..] {
            [only] => text::typed(only),
            _ => text::count(without_data.len(), "trace"),
        };
        text::say(format_args!(
            "nothing to recover for {which} in {}: a complete trace leaves no data there, and any \
             other leaves it for a week, on the host where it was made",
            recovery_dir.display()
        ));
    }
    // Last, so that data past its week still serves whoever asks for it.
    recovery::remove_expired(&recovery_dir);
    Ok(status)
}

fn recover(first: &Path, recovery_dir: &Path) -> Result<Option<Recovered>> {
    ensure!(
        !traces::is_empty(first),
        "it is empty, so nothing ties it to its recovery data"
    );
    let sequence = recovery::sequence_of(first)?;
    if sequence.is_none() && rocsys_rewrite::made(first) {
        return Ok(None);
    }
    let sequence = sequence.context("rocsys-perfetto did not write it")?;
    let attempt = |first: &Path| recovery::recover(recovery_dir, sequence, Some(first));
    // The file may be a later piece of a trace whose first was deleted.
    let outcome = attempt(first).or_else(|error| match traces::unnumbered(first) {
        Some(gone) if !gone.exists() => attempt(&gone).map_err(|_| error),
        _ => Err(error),
    });
    Ok(outcome?)
}

pub fn describe(Recovered { path, totals }: &Recovered) -> String {
    let (path, written) = (text::typed(path), totals.written);
    match totals.lost {
        0 => format!("recovered {path} ({written} events)"),
        lost => format!("recovered {path}, which is not whole: {written} events, {lost} lost"),
    }
}
