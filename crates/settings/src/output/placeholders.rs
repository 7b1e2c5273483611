//! The table of placeholders. The names are rocprofv3's, which users already know.

use std::time::UNIX_EPOCH;

use crate::ProcessFacts;

pub(crate) struct Placeholder {
    pub name: &'static str,
    pub letter: Option<char>,
    pub help: &'static str,
    pub value: fn(&ProcessFacts) -> String,
}

const fn entry(
    name: &'static str,
    letter: Option<char>,
    help: &'static str,
    value: fn(&ProcessFacts) -> String,
) -> Placeholder {
    Placeholder {
        name,
        letter,
        help,
        value,
    }
}

#[rustfmt::skip]
pub(crate) const PLACEHOLDERS: &[Placeholder] = &[
    entry("tag", None, "The program's name; for Python, the script's or the module's",
        |process| process.tag.clone()),
    entry("hostname", Some('h'), "The host's name",
        |process| process.hostname.clone()),
    entry("pid", Some('p'), "The process id",
        |process| process.pid.to_string()),
    entry("ppid", None, "The parent's process id",
        |_| std::os::unix::process::parent_id().to_string()),
    entry("pgid", None, "The process group's id",
        // SAFETY: the call takes no argument and cannot fail.
        |_| unsafe { libc::getpgrp() }.to_string()),
    entry("psid", None, "The session's id",
        // SAFETY: the call takes no pointer, and 0 is this process.
        |_| unsafe { libc::getsid(0) }.to_string()),
    entry("psize", None, "How many children the parent has",
        |_| children_of_parent().to_string()),
    entry("job", Some('j'), "The job id from Slurm, Flux, PBS or LSF, or 0",
        |process| process.job.clone().unwrap_or_else(|| "0".into())),
    entry("rank", Some('r'), "The rank, or 0",
        |process| process.rank.unwrap_or(0).to_string()),
    entry("size", Some('s'), "The number of ranks, or 1",
        |process| process.ranks.unwrap_or(1).to_string()),
    entry("nid", None, "The rank, or the process id where there is none",
        |process| process.rank.unwrap_or(process.pid).to_string()),
    entry("launch_date", None, "The local date when tracing began, as 2026-01-31",
        |process| local_start(process, |t| (t.tm_year + 1900, t.tm_mon + 1, t.tm_mday), '-')),
    entry("launch_time", None, "The local time when tracing began, as 23.59.07",
        |process| local_start(process, |t| (t.tm_hour, t.tm_min, t.tm_sec), '.')),
    entry("argv", None, "The whole command, joined by `_`",
        |process| process.argv.join("_")),
    entry("argt", None, "The same, without the program's folder",
        command_without_folder),
    entry("args", None, "The arguments alone",
        |process| process.argv.get(1..).unwrap_or_default().join("_")),
];

fn command_without_folder(process: &ProcessFacts) -> String {
    let program = process.argv.first().map_or("", String::as_str);
    let folder = program.rfind('/').map_or(0, |slash| slash + 1);
    process.argv.join("_").split_off(folder)
}

fn children_of_parent() -> usize {
    let parent = std::os::unix::process::parent_id();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    children
        .unwrap_or_default()
        .split_whitespace()
        .count()
        .max(1)
}

fn local_start(
    process: &ProcessFacts,
    fields: fn(&libc::tm) -> (i32, i32, i32),
    separator: char,
) -> String {
    let since_epoch = process.started.duration_since(UNIX_EPOCH);
    let seconds = since_epoch.unwrap_or_default().as_secs() as libc::time_t;
    // SAFETY: all zeroes is a valid `tm`, and both pointers are to live locals.
    let (first, second, third) = fields(&unsafe {
        let mut time = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut time);
        time
    });
    format!("{first:02}{separator}{second:02}{separator}{third:02}")
}
