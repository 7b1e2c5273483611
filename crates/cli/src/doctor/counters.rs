//! Asks rocprofiler-sdk for the GPUs' counters, in a process of its own: it may abort.

use std::{
    collections::BTreeMap,
    env,
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, bail};
use tracer::command::LoadedSdk;

use super::{Report, libraries};
use crate::text;

pub const SUBCOMMAND: &str = "probe-counters";
/// These set the answer apart from what the library prints.
const COUNTER: &str = "counter: ";
const FAILURE: &str = "failure: ";

impl Report {
    pub(super) fn counters(&mut self, files: &[PathBuf], lists_them: bool) {
        let offers = offers(files).unwrap_or_else(|cause| {
            self.section("Hardware counters", vec![format!("none: {cause}")]);
            BTreeMap::new()
        });
        for (arch, counters) in offers {
            let count = text::count(counters.len(), "counter");
            let lines = match lists_them {
                true => counters,
                false => vec![format!("{count}; doctor --counters lists them")],
            };
            self.section(&format!("Hardware counters of {arch}"), lines);
        }
    }
}

/// For each architecture, a line for each counter.
fn offers(files: &[PathBuf]) -> Result<BTreeMap<String, Vec<String>>> {
    let sdks = libraries::of_kind(files, &["librocprofiler-sdk"]);
    let sdk = sdks.first().context("they need rocprofiler-sdk")?;
    let mut probe = Command::new(env::current_exe()?);
    let output = (probe.arg(SUBCOMMAND).arg(sdk).stdin(Stdio::null())).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if let Some(cause) = printed.lines().find_map(|line| line.strip_prefix(FAILURE)) {
        bail!("{cause}");
    } else if !output.status.success() {
        bail!("rocprofiler-sdk ended the process ({})", output.status);
    }
    let mut offers = BTreeMap::<_, Vec<_>>::new();
    let answers = printed
        .lines()
        .filter_map(|line| line.strip_prefix(COUNTER));
    for (arch, line) in answers.filter_map(|answer| answer.split_once(' ')) {
        offers.entry(arch.into()).or_default().push(line.into());
    }
    Ok(offers)
}

pub fn main(sdk: &Path) -> Result<ExitCode> {
    let path = CString::new(sdk.as_os_str().as_bytes())?;
    let print = |arch: &str, name: &str, description: &str| {
        let words: Vec<_> = description.split_whitespace().collect();
        println!("{COUNTER}{arch} {name:<32} {}", words.join(" "));
    };
    // SAFETY: the path is a C string, and a failed `dlopen` leaves a message. The process ends
    // without the destructors of an SDK that never started.
    unsafe {
        let outcome = match libc::dlopen(path.as_ptr(), libc::RTLD_LAZY).is_null() {
            true => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()),
            false => LoadedSdk::counters(print),
        };
        let outcome = outcome.map_err(|cause| println!("{FAILURE}{cause}"));
        libc::_exit(outcome.is_err().into())
    }
}
