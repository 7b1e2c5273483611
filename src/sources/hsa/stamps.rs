//! The times that HIP fetches from ROCr, which put right its records.
//!
//! A copy that follows a kernel is timed from the barrier before it, and so includes its wait.
//! What befalls the kernels of a graph is in [`replays`].

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{
    replays,
    runtime::{SUCCESS, Status},
    table::{Tables, originals},
};
use crate::os::shielded;

const MAX_COPIES: usize = 1 << 13;

/// A begin and an end, as ROCr gives them.
pub type Span = [u64; 2];

originals! {
    DISPATCH_TIME = hsa_amd_profiling_get_dispatch_time(u64, u64, *mut Span);
    COPY_TIME = hsa_amd_profiling_get_async_copy_time(u64, *mut Span);
    RESET = hsa_signal_silent_store_relaxed(u64, i64) -> ();
}

/// For the begin of a barrier, that of the copy whose time was fetched next.
static COPY_BEGINS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LAST_FETCHED: Cell<Option<Span>> = const { Cell::new(None) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn wrap(tables: &mut Tables) {
    DISPATCH_TIME.replace(tables, dispatch_time);
    COPY_TIME.replace(tables, copy_time);
    RESET.replace(tables, reset);
}

unsafe extern "C-unwind" fn dispatch_time(agent: u64, signal: u64, result: *mut Span) -> Status {
    // SAFETY: these are the caller's arguments, and a call that succeeds has written the result.
    unsafe {
        let status = DISPATCH_TIME.get()(agent, signal, result);
        if status == SUCCESS {
            LAST_FETCHED.set(Some(*result));
            replays::fetched(signal, *result);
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

unsafe extern "C-unwind" fn reset(signal: u64, value: i64) {
    replays::resetting(signal);
    // SAFETY: these are the caller's arguments.
    unsafe { RESET.get()(signal, value) }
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
    let real_begin = shielded(|| lock(&COPY_BEGINS).remove(&begin)).flatten();
    [
        real_begin
            .filter(|real| (begin..=end).contains(real))
            .unwrap_or(begin),
        end,
    ]
}
