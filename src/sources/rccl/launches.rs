//! Which calls a kernel serves. RCCL launches inside a call, or else when the outermost group
//! ends: one kernel for each communicator, whatever the number of its calls.

use std::{
    cell::{Cell, RefCell},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::succeeded;
use crate::record::{Collective, PER_THREAD_STREAM, Side, Work};

/// Spares the launches of a program without RCCL a look at their thread.
static IN_USE: AtomicBool = AtomicBool::new(false);

/// The calls on one communicator that wait for their kernel.
#[derive(Clone, Copy)]
struct Waiting {
    handle: u64,
    /// `None` for several streams. RCCL then picks one, or takes its own.
    stream: Option<u64>,
    agent: Option<u32>,
    collective: Collective,
}

struct Thread {
    depth: Cell<u32>,
    /// The call that is under way, until something is launched for it.
    present: Cell<Option<Waiting>>,
    is_ending_group: Cell<bool>,
}

thread_local! {
    static THREAD: Thread = const { Thread {
        depth: Cell::new(0),
        present: Cell::new(None),
        is_ending_group: Cell::new(false),
    } };
    /// In the order of RCCL's launches.
    static GROUP: RefCell<Vec<Waiting>> = const { RefCell::new(Vec::new()) };
}

fn with_group<T>(change: impl FnOnce(&mut Vec<Waiting>) -> T) -> Option<T> {
    let changed = GROUP.try_with(|group| Some(change(&mut *group.try_borrow_mut().ok()?)));
    changed.ok()?
}

#[inline(always)]
pub fn is_grouping() -> bool {
    THREAD.with(|thread| thread.depth.get() > 0)
}

pub fn start_group() {
    THREAD.with(|thread| thread.depth.update(|depth| depth + 1));
}

pub fn end_group(forward: impl FnOnce() -> u64) -> u64 {
    THREAD.with(|thread| {
        thread.depth.update(|depth| depth.saturating_sub(1));
        thread.is_ending_group.set(thread.depth.get() == 0);
        let result = forward();
        if thread.is_ending_group.take() {
            with_group(Vec::clear);
        }
        result
    })
}

#[inline(always)]
pub fn operate(
    handle: u64,
    stream: u64,
    agent: Option<u32>,
    collective: Collective,
    forward: impl FnOnce() -> u64,
) -> u64 {
    if !IN_USE.load(Relaxed) {
        IN_USE.store(true, Relaxed);
    }
    let waiting = Waiting {
        handle,
        stream: Some(stream),
        agent,
        collective,
    };
    THREAD.with(|thread| thread.present.set(Some(waiting)));
    let result = forward();
    if is_grouping() && succeeded(result) {
        join_group();
    }
    THREAD.with(|thread| thread.present.set(None));
    result
}

fn join_group() {
    if let Some(waiting) = THREAD.with(|thread| thread.present.get()) {
        with_group(|group| waiting.join(group));
    }
}

impl Waiting {
    /// RCCL keeps the members of a communicator together, the latest first.
    fn join(self, group: &mut Vec<Self>) {
        if let Some(earlier) = group.iter_mut().find(|other| other.handle == self.handle) {
            return earlier.fuse(self);
        }
        let is_sibling = |other: &Self| other.collective.comm == self.collective.comm;
        let place = group.iter().position(is_sibling).unwrap_or(group.len());
        group.insert(place, self);
    }

    fn fuse(&mut self, later: Self) {
        self.stream = self.stream.filter(|_| self.stream == later.stream);
        let (sum, more) = (&mut self.collective, later.collective);
        sum.calls = sum.calls.saturating_add(more.calls);
        sum.bytes = sum.bytes.saturating_add(more.bytes);
        sum.sent = sum.sent.saturating_add(more.sent);
        sum.received = sum.received.saturating_add(more.received);
        sum.bus_bytes = sum.bus_bytes.saturating_add(more.bus_bytes);
    }

    fn fits(&self, stream: u64, agent: u32) -> bool {
        let is_on_its_gpu = self.agent == Some(agent);
        match self.stream {
            // Each GPU has a null and a per-thread stream.
            Some(own) => own == stream && (own > PER_THREAD_STREAM || is_on_its_gpu),
            None => is_on_its_gpu,
        }
    }

    fn may_launch_nothing(&self) -> bool {
        self.collective.ranks == 1 || self.collective.bytes == 0
    }

    /// With one rank, a collective is a copy. RCCL's other copies and fills set things up.
    fn is_served_by(&self, work: &Work, stream: u64) -> bool {
        match work {
            Work::Kernel(_) => true,
            Work::Copy(copy) => {
                self.collective.ranks == 1
                    && self.stream == Some(stream)
                    && copy.source.claim == Side::DEVICE
            }
        }
    }
}

/// The calls that this thread's launch is for, if RCCL is making it. `agent` gives its GPU.
#[inline]
pub fn served_by(work: &Work, stream: u64, agent: fn() -> u32) -> Option<Collective> {
    if !IN_USE.load(Relaxed) {
        return None;
    }
    let served = THREAD.with(|thread| match thread.present.get() {
        Some(call) if call.is_served_by(work, stream) => thread.present.take(),
        None if thread.is_ending_group.get() && matches!(work, Work::Kernel(_)) => {
            with_group(|group| take_next(group, stream, agent()))?
        }
        _ => None,
    });
    served.map(|waiting| waiting.collective)
}

fn take_next(group: &mut Vec<Waiting>, stream: u64, agent: u32) -> Option<Waiting> {
    let fitting = (0..group.len()).filter(|&index| group[index].fits(stream, agent));
    let next = fitting.min_by_key(|&index| group[index].may_launch_nothing())?;
    Some(group.remove(next))
}
