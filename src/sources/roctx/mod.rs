//! ROCTx, in `libroctx64` and in `librocprofiler-sdk-roctx`.

mod names;
mod ranges;

use std::{
    ffi::{c_char, c_int},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rocsys_rebind::Hook;
use rocsys_settings::Source;

use super::{
    is_on, libraries,
    wrap::{self, hook},
};
use crate::{
    os::{notice, shielded},
    record::Kind,
    session::{self, Recorder},
};

/// The text of a call that is under way. It may be null.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        // SAFETY: only a hook gets one, from a caller that keeps the string until it returns.
        unsafe { wrap::text(self.0) }
    }
}

/// A ROCTx library was loaded that the trace may not know of.
static HAS_NEW_LIBRARY: AtomicBool = AtomicBool::new(false);

static EVENTS: &[Hook] = &[
    hook!(roctxMarkA(text: Text), |real| {
        if session::is_recording() {
            write(Kind::Mark, &[], text);
        }
        real(text)
    }),
    hook!(roctxRangePushA(text: Text) -> c_int, |real| {
        let depth = real(text);
        ranges::push(text);
        depth
    })
    .on_found(|_, _| HAS_NEW_LIBRARY.store(true, Relaxed)),
    hook!(roctxRangePop() -> c_int, |real| {
        ranges::pop();
        real()
    }),
    hook!(roctxRangeStartA(text: Text) -> u64, |real, copy| {
        let id = real(text);
        ranges::start(copy, id, text);
        id
    }),
    hook!(roctxRangeStop(id: u64), |real, copy| {
        ranges::stop(copy, id);
        real(id)
    }),
];

static CONTROLS: &[Hook] = &[
    hook!(roctxProfilerPause(thread: u64) -> c_int, |real| {
        set_paused(thread, true);
        real(thread)
    }),
    hook!(roctxProfilerResume(thread: u64) -> c_int, |real| {
        set_paused(thread, false);
        real(thread)
    }),
];

pub fn install() {
    rocsys_rebind::add(CONTROLS);
    if is_on(Source::Roctx) {
        ranges::forget_in_children();
        rocsys_rebind::add(EVENTS);
        rocsys_rebind::add(names::HOOKS);
    }
}

#[inline(always)]
fn write(kind: Kind, words: &[u64], text: Text) {
    if HAS_NEW_LIBRARY.load(Relaxed) {
        announce();
    }
    Recorder::current().write_text(kind, words, text.bytes());
}

#[cold]
fn announce() {
    HAS_NEW_LIBRARY.store(false, Relaxed);
    shielded(libraries::announce);
}

/// `thread` is what `roctxGetThreadId` gives, the kernel's id, or 0 for the whole process.
fn set_paused(thread: u64, paused: bool) {
    match u32::try_from(thread) {
        Ok(0) => session::set_paused(paused),
        Ok(tid) if !session::set_thread_paused(tid, paused) => {
            let cause = "too many threads are paused";
            shielded(|| notice::say(format_args!("thread {tid} is still recorded: {cause}")));
        }
        _ => {}
    }
}
