//! Samples the call stacks of this process's threads. `docs/sampling.md` has the limits.
//!
//! The kernel, or failing that a signal handler, copies a thread's registers and stack.
//! [`Sampler::poll`] unwinds and names the copies later, on the caller's thread.

mod events;
mod image;
mod modules;
mod os;
mod perf;
mod ring;
mod sampler;
mod threads;
mod timers;
mod unwind;

use std::io;

pub use events::{event_names, suitable_period};
pub use sampler::Sampler;
pub use threads::cpu_time_if_runnable;

pub const HIGHEST_FREQUENCY: u32 = 10_000;

/// When a thread is sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Options {
    /// `frequency` times in each second that it runs.
    CpuTime { frequency: u32 },
    /// The same, and once in each poll that finds it blocked.
    WallTime { frequency: u32 },
    /// Each time it has caused `period` of one of the [`event_names`].
    Overflow { event: String, period: u64 },
}

#[derive(Debug)]
pub struct Sample<'a> {
    pub tid: u32,
    pub thread_name: &'a str,
    /// Nanoseconds of `CLOCK_BOOTTIME`.
    pub time: u64,
    /// How many periods this stands for. Over one for a blocked thread, and under timers.
    pub weight: u32,
    pub blocked: bool,
    /// Frame ids, leaf first. Never empty.
    pub stack: &'a [u32],
    /// Whether `stack` reaches the thread's entry point.
    pub whole: bool,
    /// The frames that no earlier sample had.
    pub new_frames: &'a [Frame],
    /// As of this poll. `None` if the thread ended before a poll saw it.
    pub usage: Option<Usage>,
}

/// An instruction in a module. All code outside modules shares a frame with an empty `module`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// Counts up from zero.
    pub id: u32,
    pub function: Option<String>,
    pub module: String,
    pub build_id: Vec<u8>,
    /// As `addr2line` takes it. In a caller, it lies inside the call instruction.
    pub address: u64,
}

/// Totals since the thread began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_time_ns: u64,
    pub page_faults: u64,
    pub context_switches: u64,
    /// The process's, since threads share their memory.
    pub peak_memory_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the sampling frequency must be from 1 to {HIGHEST_FREQUENCY} Hz, not {0}")]
    Frequency(u32),
    #[error("the sampling period must be from 1 to {max} events, not {0}", max = i64::MAX)]
    Period(u64),
    #[error("there is no perf event `{0}`; the events are {names}", names = event_names().collect::<Vec<_>>().join(", "))]
    UnknownEvent(String),
    #[error(
        "this machine cannot sample the perf event `{0}`; most virtual machines have only software events, such as `page-faults`"
    )]
    MissingEvent(&'static str),
    #[error(
        "cannot sample the perf event `{event}`: {cause}; check kernel.perf_event_paranoid, `ulimit -l -n` and the container's seccomp profile"
    )]
    EventRefused {
        event: &'static str,
        cause: io::Error,
    },
    #[error("cannot sample with perf_event_open ({perf}), nor with timers ({timers})")]
    Unavailable { perf: io::Error, timers: io::Error },
    #[error("cannot sample, because this process cannot read its own memory or /proc: {0}")]
    Unreadable(io::Error),
}
