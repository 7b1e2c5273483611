//! `control`: starts, stops or snapshots the traces of running processes.

use std::{fs, process::ExitCode};

use anyhow::{Result, bail, ensure};
use tracer::remote::{self, Failure, Order};

use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A traced process, or an ancestor of some, such as `run`
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pid: u32,
    #[arg(ignore_case = true)]
    action: Action,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Resume recording
    Start,
    /// Pause recording
    Stop,
    /// Write what the flight recorder keeps, or bring the trace file up to date
    Snapshot,
}

pub fn main(Args { pid, action }: Args) -> Result<ExitCode> {
    let (order, done) = match action {
        Action::Start => (Order::Start, "is recording"),
        Action::Stop => (Order::Stop, "is paused"),
        Action::Snapshot => (Order::Snapshot, "writes no trace file"),
    };
    ensure!(
        fs::exists(format!("/proc/{pid}"))?,
        "there is no process {pid}"
    );
    let (mut status, mut has_found_one) = (ExitCode::SUCCESS, false);
    for member in family(pid)? {
        match remote::send(member, order) {
            Err(Failure::NoTracer) => continue,
            Ok(None) => text::say(format_args!("process {member} {done}")),
            Ok(Some(path)) => text::say(format_args!(
                "process {member} wrote {}",
                text::typed(&path)
            )),
            Err(cause) => {
                text::say(format_args!("cannot control process {member}: {cause}"));
                status = ExitCode::FAILURE;
            }
        }
        has_found_one = true;
    }
    if !has_found_one {
        bail!(
            "no tracer listens in process {pid} or its descendants: one does once a traced process \
             has started ROCm, unless the setting control is off"
        );
    }
    Ok(status)
}

/// The process, then its descendants.
fn family(pid: u32) -> Result<Vec<u32>> {
    let with_parent = |entry: fs::DirEntry| {
        let child: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent: u32 = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        Some((child, parent))
    };
    let mut others: Vec<_> = fs::read_dir("/proc")?
        .flatten()
        .filter_map(with_parent)
        .collect();
    let (mut family, mut searched) = (vec![pid], 0);
    while let Some(&member) = family.get(searched) {
        let children = others.extract_if(.., |&mut (_, parent)| parent == member);
        family.extend(children.map(|(child, _)| child));
        searched += 1;
    }
    Ok(family)
}
