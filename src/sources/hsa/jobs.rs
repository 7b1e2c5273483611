//! Kernels and copies that were submitted without HIP, until their times are known.
//!
//! The GPU stamps work's times into its completion signal. Where that can be the program's own,
//! nothing about the work changes, and the times are taken before the signal is used again.

use std::mem;

use rustc_hash::FxHashMap;

use super::{
    packet::Packet,
    runtime::SUCCESS,
    signals::{Facts, Signal, Signals, Stamps},
    table::{Tables, originals},
};
use crate::{
    record::{Completion, Launch},
    session::{self, Recorder},
};

/// So many more jobs are taken on before the finished ones are looked for.
const SWEEP_STEP: usize = 128;
/// The value of a relayed job's signal once the program's has been dropped.
pub const RELAYED: i64 = -1;

originals! {
    DISPATCH_TIME = hsa_amd_profiling_get_dispatch_time(u64, u64, *mut [u64; 2]);
    COPY_TIME = hsa_amd_profiling_get_async_copy_time(u64, *mut [u64; 2]);
}

pub fn connect(tables: &Tables) -> Option<()> {
    DISPATCH_TIME.find(tables).and(COPY_TIME.find(tables))
}

/// Whose signal gets a job's times.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Programs,
    Ours,
    /// Ours, with a handler that drops the program's.
    Relayed,
}

pub struct Dispatch {
    pub queue: u64,
    pub agent_handle: u64,
    pub symbol: u32,
    /// Its place in its queue.
    pub index: u64,
    /// The barriers just before it that have not been seen to open.
    pub barriers: Vec<Packet>,
}

pub struct Job {
    pub launch: Launch,
    pub timing: Timing,
    /// The program's completion signal, or 0.
    pub programs_signal: u64,
    /// `None` for a copy.
    pub dispatch: Option<Dispatch>,
}

#[derive(Default)]
pub struct Jobs {
    /// By the handle of the signal that times them.
    open: FxHashMap<u64, (Signal, Stamps, Job)>,
    finished: Vec<Completion>,
    until_sweep: usize,
}

impl Jobs {
    /// Call this before the GPU can see the work.
    pub fn add(&mut self, signals: &mut Signals, signal: Signal, job: Job) {
        if let Some(facts) = signals.facts(job.programs_signal) {
            facts.jobs += 1;
        }
        self.open
            .insert(signal.handle(), (signal, signal.stamps(), job));
        match self.until_sweep.checked_sub(1) {
            Some(left) => self.until_sweep = left,
            None => self.sweep(signals),
        }
    }

    pub fn unfinished(&mut self) -> impl Iterator<Item = &mut Job> {
        let open = self.open.values_mut();
        open.filter_map(|(signal, stamps, job)| (!signal.has_ended_since(*stamps)).then_some(job))
    }

    /// Closes the finished jobs that keep this signal of the program's from timing another.
    pub fn harvest(&mut self, signals: &mut Signals, handle: u64) {
        if self.open.get(&handle).is_some_and(is_over) {
            self.let_go_of(signals, handle);
        }
        let is_reset = |(own, facts): (Signal, &Facts)| {
            facts.jobs > 0 && !facts.is_counter && own.value() == 1
        };
        if signals.get(handle).is_some_and(is_reset) {
            self.sweep(signals);
        }
    }

    /// The signal is about to be stamped by other work, or destroyed. A job that it still times
    /// gets no record, rather than a wrong one.
    pub fn let_go_of(&mut self, signals: &mut Signals, handle: u64) {
        let Some((signal, stamps, job)) = self.open.remove(&handle) else {
            return;
        };
        if signal.has_ended_since(stamps) {
            self.finished.extend(completion(signal, &job));
        }
        if let Some(facts) = signals.facts(job.programs_signal) {
            facts.jobs = facts.jobs.saturating_sub(1);
        }
        if job.timing != Timing::Programs {
            signals.take_back(signal, job.timing == Timing::Relayed);
        }
    }

    /// Records the jobs that have finished, in the order in which they began.
    pub fn sweep(&mut self, signals: &mut Signals) {
        self.close_where(signals, is_over);
    }

    /// Forgets the jobs of a queue that no longer exists.
    pub fn abandon(&mut self, signals: &mut Signals, queue: u64) {
        self.close_where(signals, |(_, _, job)| {
            job.dispatch.as_ref().is_some_and(|one| one.queue == queue)
        });
    }

    fn close_where(
        &mut self,
        signals: &mut Signals,
        is_due: impl Fn(&(Signal, Stamps, Job)) -> bool,
    ) {
        let due = self.open.values().filter(|open| is_due(open));
        for signal in Vec::from_iter(due.map(|(signal, ..)| signal.handle())) {
            self.let_go_of(signals, signal);
        }
        self.until_sweep = self.open.len() + SWEEP_STEP;
        let mut finished = mem::take(&mut self.finished);
        finished.sort_by_key(|completion| completion.begin_ns);
        for completion in finished.iter().filter(|_| session::is_live()) {
            Recorder::current().write_body(completion);
        }
    }
}

fn is_over((signal, stamps, job): &(Signal, Stamps, Job)) -> bool {
    match job.timing {
        Timing::Programs => signal.has_ended_since(*stamps),
        Timing::Ours => signal.value() < 1,
        Timing::Relayed => signal.value() == RELAYED,
    }
}

fn completion(signal: Signal, job: &Job) -> Option<Completion> {
    let mut times = [0; 2];
    // SAFETY: the signal and the agent are live, and the result goes to a local.
    let (status, what) = unsafe {
        match &job.dispatch {
            Some(dispatch) => (
                DISPATCH_TIME.get()(dispatch.agent_handle, signal.handle(), &mut times),
                Completion::KERNEL,
            ),
            None => (
                COPY_TIME.get()(signal.handle(), &mut times),
                Completion::COPY_ON_DEVICE,
            ),
        }
    };
    (status == SUCCESS).then(|| Completion {
        correlation: job.launch.correlation,
        begin_ns: times[0],
        end_ns: times[1],
        agent: job.launch.agent,
        queue: job.launch.stream as u32,
        what,
        ..Completion::default()
    })
}
