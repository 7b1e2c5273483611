//! What ties GPU work to the HIP call that asked for it: the SDK's external correlation id.
//!
//! The SDK reports packets, in no certain order. So the parts of a copy are joined here, and a
//! graph's kernels are put in order, once all have been reported.

use std::{
    cell::Cell,
    collections::BTreeMap,
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{
    os::shielded,
    record::Completion,
    session::{self, Recorder},
};

/// With more calls waiting for parts, the oldest no longer does.
const MAX_WAITING: usize = 1 << 16;

/// What a call asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Any copies that come with it are the runtime's own.
    Kernel,
    /// One copy or fill, in any number of parts.
    Copy,
    Several,
}

/// A correlation id and a shape. 0 stands for work that is not recorded.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ticket(pub u64);

#[derive(Default)]
struct Parts {
    /// The GPU of the call's stream.
    agent: u32,
    /// One more while the call is under way.
    unreported: u32,
    reported: Vec<Completion>,
}

static WAITING: Mutex<BTreeMap<u64, Parts>> = Mutex::new(BTreeMap::new());

thread_local! {
    static CURRENT: Cell<Ticket> = const { Cell::new(Ticket(0)) };
}

fn waiting() -> MutexGuard<'static, BTreeMap<u64, Parts>> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// That of the HIP call under way on this thread.
pub fn current() -> Ticket {
    CURRENT.get()
}

impl Ticket {
    pub fn new(correlation: u64, shape: Shape) -> Self {
        Self(correlation << 2 | shape as u64)
    }

    /// The `corr_id` of the call and of its work.
    pub fn correlation(self) -> Option<u64> {
        (self.0 != 0).then_some(self.0 >> 2)
    }

    pub fn shape(self) -> Shape {
        [Shape::Kernel, Shape::Copy, Shape::Several][(self.0 as usize & 3).min(2)]
    }

    /// Runs the call that has this ticket. `agent` gives the GPU of its stream.
    pub fn during<T>(self, agent: impl FnOnce() -> u32, call: impl FnOnce() -> T) -> T {
        let has_parts = self.shape() != Shape::Kernel;
        if has_parts {
            shielded(|| self.open(agent()));
        }
        let outer = CURRENT.replace(self);
        let result = call();
        CURRENT.set(outer);
        if has_parts {
            shielded(|| self.report(None));
        }
        result
    }

    fn open(self, agent: u32) {
        let parts = Parts {
            agent,
            unreported: 1,
            reported: Vec::new(),
        };
        let mut waiting = waiting();
        if waiting.len() >= MAX_WAITING {
            waiting.pop_first().into_iter().for_each(release);
        }
        waiting.insert(self.0, parts);
    }

    /// Runs `work` on the parts, if the call waits for any.
    fn with_parts<T>(self, work: impl FnOnce(&mut Parts) -> T) -> Option<T> {
        (self.shape() != Shape::Kernel).then(|| waiting().get_mut(&self.0).map(work))?
    }

    pub fn agent(self) -> Option<u32> {
        self.with_parts(|parts| parts.agent)
    }

    /// The same ticket, whose call now waits for one part more.
    pub fn for_a_part(self) -> Self {
        self.with_parts(|parts| parts.unreported += 1);
        self
    }

    /// One part has finished. `None` is one that the trace does not show.
    pub fn report(self, part: Option<Completion>) {
        let is_last = self.with_parts(|parts| {
            parts.reported.extend(part);
            parts.unreported = parts.unreported.saturating_sub(1);
            parts.unreported == 0
        });
        match is_last {
            None => part.iter().for_each(record),
            Some(false) => {}
            Some(true) => {
                let entry = waiting().remove_entry(&self.0);
                entry.into_iter().for_each(release);
            }
        }
    }
}

fn release((ticket, Parts { mut reported, .. }): (u64, Parts)) {
    reported.sort_by_key(|part| part.begin_ns);
    let join = |whole: Completion, part: Completion| Completion {
        end_ns: whole.end_ns.max(part.end_ns),
        bytes: whole.bytes + part.bytes,
        ..whole
    };
    match Ticket(ticket).shape() {
        Shape::Copy => reported.into_iter().reduce(join).iter().for_each(record),
        _ => reported.iter().for_each(record),
    }
}

/// No more parts will be reported.
pub fn release_all() {
    let all = mem::take(&mut *waiting());
    all.into_iter().for_each(release);
}

fn record(completion: &Completion) {
    if session::is_live() {
        Recorder::current().write_body(completion);
    }
}
