//! The times that HIP fetches from ROCr, which put right two faults in its records.
//!
//! - A copy that follows a kernel is timed from the barrier before it, and so includes its wait.
//! - HIP 6.2 and 6.3 pair a graph's kernels with times in the order in which they fetched them. The
//!   closing barrier's time may come first, which shifts all others by one and drops the last.

use std::{
    cell::Cell,
    collections::{BTreeMap, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{
    runtime::{SUCCESS, Status},
    table::{Tables, originals},
};
use crate::{os::shielded, session::Recorder};

const MAX_COPIES: usize = 1 << 13;
const MAX_THREADS: usize = 64;
const MAX_GRAPH_KERNELS: usize = 1 << 15;

/// A begin and an end, as ROCr gives them.
pub type Span = [u64; 2];

originals! {
    DISPATCH_TIME = hsa_amd_profiling_get_dispatch_time(u64, u64, *mut Span);
    COPY_TIME = hsa_amd_profiling_get_async_copy_time(u64, *mut Span);
}

/// For the begin of a barrier, that of the copy whose time was fetched next.
static COPY_BEGINS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
/// By thread: a time that was fetched before an earlier one, and those fetched since.
static DISPLACED: Mutex<BTreeMap<u32, VecDeque<Span>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LAST_FETCHED: Cell<Option<Span>> = const { Cell::new(None) };
    static HAS_DISPLACED: Cell<bool> = const { Cell::new(false) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn wrap(tables: &mut Tables) {
    DISPATCH_TIME.replace(tables, dispatch_time);
    COPY_TIME.replace(tables, copy_time);
}

unsafe extern "C-unwind" fn dispatch_time(agent: u64, signal: u64, result: *mut Span) -> Status {
    // SAFETY: these are the caller's arguments, and a call that succeeds has written the result.
    unsafe {
        let status = DISPATCH_TIME.get()(agent, signal, result);
        if status == SUCCESS {
            dispatch_fetched(*result);
        }
        status
    }
}

unsafe extern "C-unwind" fn copy_time(signal: u64, result: *mut Span) -> Status {
    // SAFETY: these are the caller's arguments, and a call that succeeds has written the result.
    unsafe {
        let status = COPY_TIME.get()(signal, result);
        if status == SUCCESS {
            copy_fetched(*result);
        }
        status
    }
}

fn dispatch_fetched(span: Span) {
    let displaced = LAST_FETCHED
        .replace(Some(span))
        .filter(|last| span[0] < last[0]);
    if displaced.is_none() && !HAS_DISPLACED.get() {
        return;
    }
    shielded(|| {
        let (mut threads, tid) = (lock(&DISPLACED), Recorder::current().tid());
        if threads.len() > MAX_THREADS {
            threads.clear();
        }
        let spans = threads.entry(tid).or_default();
        if displaced.is_some() {
            *spans = displaced.into_iter().collect();
        }
        spans.push_back(span);
        HAS_DISPLACED.set(spans.len() < MAX_GRAPH_KERNELS);
    });
}

fn copy_fetched([begin, _]: Span) {
    if let Some([barrier_begin, _]) = LAST_FETCHED.take() {
        shielded(|| {
            let mut begins = lock(&COPY_BEGINS);
            // HIP passes a copy's times through a double.
            begins.insert(barrier_begin as f64 as u64, begin);
            if begins.len() > MAX_COPIES {
                begins.pop_first();
            }
        });
    }
}

/// When a copy that HIP reports with these times really ran.
pub fn of_copy([begin, end]: Span) -> Span {
    forget_displaced();
    let real_begin = shielded(|| lock(&COPY_BEGINS).remove(&begin)).flatten();
    [
        real_begin
            .filter(|real| (begin..=end).contains(real))
            .unwrap_or(begin),
        end,
    ]
}

/// When a kernel that HIP reports by itself ran.
pub fn of_kernel(span: Span) -> Span {
    forget_displaced();
    span
}

/// When a kernel that HIP reports as part of a graph, with these times, really ran.
pub fn of_graph_kernel(span: Span) -> Span {
    let next_of_displaced = || {
        let mut threads = lock(&DISPLACED);
        let spans = threads.get_mut(&Recorder::current().tid())?;
        spans.pop_front_if(|first| *first == span)?;
        spans.front().copied()
    };
    HAS_DISPLACED
        .get()
        .then(|| shielded(next_of_displaced))
        .flatten()
        .flatten()
        .unwrap_or(span)
}

/// Other work has been reported, so the graph that the times were fetched for is over.
fn forget_displaced() {
    if HAS_DISPLACED.replace(false) {
        shielded(|| lock(&DISPLACED).remove(&Recorder::current().tid()));
    }
}
