//! This process's memory, and its running totals of time, faults and switches.

use std::path::Path;

use super::Gauges;
use super::live_file::LiveFile;
use crate::sysfs;

/// The peak comes from here because `getrusage`'s includes the program that ran before `exec`.
const MEMORY: [(&str, &str); 3] = [
    ("Resident memory", "VmRSS:"),
    ("Virtual memory", "VmSize:"),
    ("Peak memory", "VmHWM:"),
];

type Total = fn(&libc::rusage) -> f64;

const USAGE: [(&str, &str, Total); 4] = [
    ("User time", "s", |usage| seconds(usage.ru_utime)),
    ("Kernel time", "s", |usage| seconds(usage.ru_stime)),
    ("Page faults", "count", |usage| {
        (usage.ru_minflt + usage.ru_majflt) as f64
    }),
    ("Context switches", "count", |usage| {
        (usage.ru_nvcsw + usage.ru_nivcsw) as f64
    }),
];

fn seconds(time: libc::timeval) -> f64 {
    time.tv_sec as f64 + time.tv_usec as f64 / 1e6
}

pub fn add_memory(gauges: &mut Gauges, root: &Path) {
    let Some(mut status) = LiveFile::open(&root.join("proc/self/status")) else {
        return;
    };
    let fields = MEMORY.map(|(name, field)| (gauges.declare(None, name, "bytes"), field));
    gauges.sensors.push(Box::new(move |report| {
        let text = status.text().unwrap_or_default();
        for (index, field) in fields {
            if let Some(kibibytes) = sysfs::field(text, field) {
                report(index, kibibytes as f64 * 1024.0);
            }
        }
    }));
}

pub fn add_usage(gauges: &mut Gauges) {
    let totals = USAGE.map(|(name, unit, total)| (gauges.declare(None, name, unit), total));
    gauges.sensors.push(Box::new(move |report| {
        // SAFETY: all zeroes is a valid `rusage`, and the pointer is to that live local.
        let (result, usage) = unsafe {
            let mut usage = std::mem::zeroed();
            (libc::getrusage(libc::RUSAGE_SELF, &mut usage), usage)
        };
        if result == 0 {
            for (index, total) in totals {
                report(index, total(&usage));
            }
        }
    }));
}
