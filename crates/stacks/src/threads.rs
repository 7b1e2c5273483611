//! What /proc says about the process's threads.

use std::{fs, io, process};

use rustc_hash::FxHashMap;

use crate::unwind::{Registers, Stack};
use crate::{Usage, os, timers};

const OUR_PREFIX: &str = "rocsys-";
/// A thread that this many polls have not asked about is forgotten.
const REMEMBERED_POLLS: u64 = 16;

pub fn list() -> io::Result<Vec<u32>> {
    let entries = fs::read_dir("/proc/self/task")?;
    Ok(entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect())
}

fn read(tid: u32, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/self/task/{tid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The main thread is the program's, whatever the program is called.
fn is_our_name(tid: u32, name: &str) -> bool {
    name.starts_with(OUR_PREFIX) && tid != process::id()
}

pub fn is_ours(tid: u32) -> bool {
    read(tid, "comm").is_some_and(|name| is_our_name(tid, &name))
}

/// Where a thread is blocked. The kernel answers `running` for one that is not.
pub fn blocked_at(tid: u32) -> Option<Registers> {
    let line = read(tid, "syscall")?;
    let mut words = line.split_whitespace().rev();
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (ip, sp) = (next()?, next()?);
    // A thread that has ended has no stack.
    (sp != 0).then_some(Registers { ip, sp, bp: None })
}

/// The nanoseconds that a thread of this process has run, if it is on a CPU or waits for one.
pub fn cpu_time_if_runnable(tid: u32) -> Option<u64> {
    let stat = read(tid, "stat")?;
    let is_runnable = stat.rsplit_once(") ")?.1.starts_with('R');
    os::cpu_time(tid).filter(|_| is_runnable)
}

#[derive(Default)]
pub struct Thread {
    tid: u32,
    pub name: String,
    pub ours: bool,
    pub blocks_timer_signal: bool,
    pub usage: Option<Usage>,
    /// Where it is blocked, until it runs again.
    pub waiting: Option<Stack>,
    /// The perf event that speaks for it in each ring.
    events: Vec<(usize, u64)>,
    asked_in_poll: u64,
    refreshed_in_poll: Option<u64>,
}

impl Thread {
    pub fn rename(&mut self, name: &[u8]) {
        self.name = String::from_utf8_lossy(name).into_owned();
        self.ours = is_our_name(self.tid, &self.name);
    }

    /// A thread born while sampling starts can both inherit an event and be given one.
    pub fn listens_to(&mut self, ring: usize, event: u64) -> bool {
        if let Some(&(_, first)) = self.events.iter().find(|known| known.0 == ring) {
            return first == event;
        }
        self.events.push((ring, event));
        true
    }

    pub fn has_run_since_refresh(&self) -> bool {
        os::cpu_time(self.tid) != self.usage.map(|usage| usage.cpu_time_ns)
    }

    fn refresh(&mut self) -> Option<()> {
        self.waiting = None;
        let cpu_time_ns = os::cpu_time(self.tid)?;
        let (stat, status) = (read(self.tid, "stat")?, read(self.tid, "status")?);
        let (name, numbers) = stat.split_once('(')?.1.rsplit_once(") ")?;
        self.rename(name.as_bytes());
        let number = |index| numbers.split(' ').nth(index)?.parse::<u64>().ok();
        let (minor_faults, major_faults) = (number(7)?, number(9)?);
        let field = |key, radix| {
            let value = status.lines().find_map(|line| line.strip_prefix(key))?;
            u64::from_str_radix(value.split_whitespace().next()?, radix).ok()
        };
        self.blocks_timer_signal = field("SigBlk:", 16)? >> (timers::SIGNAL - 1) & 1 == 1;
        self.usage = Some(Usage {
            cpu_time_ns,
            page_faults: minor_faults + major_faults,
            context_switches: field("voluntary_ctxt_switches:", 10)?
                + field("nonvoluntary_ctxt_switches:", 10)?,
            peak_memory_bytes: field("VmHWM:", 10)? << 10,
        });
        Some(())
    }
}

#[derive(Default)]
pub struct Threads {
    by_tid: FxHashMap<u32, Thread>,
    poll: u64,
}

impl Threads {
    pub fn begin_poll(&mut self) {
        self.poll += 1;
        self.by_tid
            .retain(|_, thread| self.poll - thread.asked_in_poll < REMEMBERED_POLLS);
    }

    pub fn get(&mut self, tid: u32) -> &mut Thread {
        let thread = self.by_tid.entry(tid).or_insert_with(|| Thread {
            tid,
            ..Thread::default()
        });
        thread.asked_in_poll = self.poll;
        thread
    }

    /// Reads /proc at most once in a poll, and only for a thread that has run.
    pub fn refreshed(&mut self, tid: u32) -> &mut Thread {
        let poll = Some(self.poll);
        let thread = self.get(tid);
        if thread.refreshed_in_poll != poll && thread.has_run_since_refresh() {
            thread.refresh();
        }
        thread.refreshed_in_poll = poll;
        thread
    }
}
