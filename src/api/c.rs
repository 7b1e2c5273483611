//! The functions of `include/rocsys_perfetto.h`, which says what each needs of its caller.
#![allow(clippy::missing_safety_doc)]

use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_char, c_int},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    sync::atomic::AtomicU64,
};

use super::{Error, events, traces};
use crate::{os::shielded, record::Kind, session};

/// Hands the list of the functions to a macro: the exported name, then the one in this module.
#[doc(hidden)]
#[macro_export]
macro_rules! with_c_functions {
    ($then:ident) => {
        $then! {
            rocsys_perfetto_start = start(settings: *const *const c_char) -> c_int;
            rocsys_perfetto_stop = stop() -> c_int;
            rocsys_perfetto_snapshot = snapshot() -> c_int;
            rocsys_perfetto_message = message() -> *const c_char;
            rocsys_perfetto_pause = pause();
            rocsys_perfetto_resume = resume();
            rocsys_perfetto_is_recording = is_recording() -> bool;
            rocsys_perfetto_begin = begin(name: *const c_char) -> u32;
            rocsys_perfetto_end = end(slice: u32);
            rocsys_perfetto_mark = mark(name: *const c_char);
            rocsys_perfetto_flow = flow(name: *const c_char, id: u64);
            rocsys_perfetto_flow_end = flow_end(name: *const c_char, id: u64);
            rocsys_perfetto_counter_set = counter_set(counter: *const c::Counter, value: f64);
        }
    };
}

pub const OK: c_int = 0;
pub const BAD_SETTING: c_int = 1;
pub const WRONG_STATE: c_int = 2;
pub const FAILED: c_int = 3;

#[repr(C)]
pub struct Counter {
    pub(super) name: *const c_char,
    pub(super) unit: *const c_char,
    pub(super) state: AtomicU64,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// # Safety
/// The text is null or a C string that lasts for `'a`.
#[inline(always)]
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    match text.is_null() {
        true => &[],
        // SAFETY: as the caller promises.
        false => unsafe { CStr::from_ptr(text) }.to_bytes(),
    }
}

fn report(work: impl FnOnce() -> Result<Option<PathBuf>, Error>) -> c_int {
    let (code, message) = match shielded(work).unwrap_or(Err(traces::panicked())) {
        Ok(path) => (OK, path.unwrap_or_default().into_os_string().into_vec()),
        Err(Error::BadSetting(cause)) => (BAD_SETTING, cause.into()),
        Err(Error::WrongState(cause)) => (WRONG_STATE, cause.into()),
        Err(Error::Failed(cause)) => (FAILED, cause.into()),
    };
    // An exit handler's thread has lost its variables.
    let _ = MESSAGE.try_with(|kept| kept.replace(CString::new(message).unwrap_or_default()));
    code
}

pub unsafe extern "C" fn start(settings: *const *const c_char) -> c_int {
    report(|| {
        let entries = (0..).take_while(|_| !settings.is_null());
        // SAFETY: the list holds C strings, and ends with null.
        let given: Vec<_> = unsafe {
            let pointers = entries.map(|index| *settings.add(index));
            let texts = pointers.take_while(|text| !text.is_null());
            texts.map(|text| bytes(text)).collect()
        };
        traces::start(&given).map(|()| None)
    })
}

pub extern "C" fn stop() -> c_int {
    report(traces::stop)
}

pub extern "C" fn snapshot() -> c_int {
    report(traces::snapshot)
}

pub extern "C" fn message() -> *const c_char {
    let kept = MESSAGE.try_with(|kept| kept.borrow().as_ptr());
    kept.unwrap_or(c"".as_ptr())
}

pub extern "C" fn pause() {
    session::set_paused(true);
}

pub extern "C" fn resume() {
    session::set_paused(false);
}

#[inline]
pub extern "C" fn is_recording() -> bool {
    session::is_recording()
}

#[inline]
pub unsafe extern "C" fn begin(name: *const c_char) -> u32 {
    // SAFETY: the name is null or a C string.
    events::begin(|| unsafe { bytes(name) })
}

#[inline]
pub extern "C" fn end(slice: u32) {
    events::end(slice);
}

#[inline]
pub unsafe extern "C" fn mark(name: *const c_char) {
    // SAFETY: the name is null or a C string.
    events::write(Kind::Mark, &[], || unsafe { bytes(name) });
}

#[inline]
pub unsafe extern "C" fn flow(name: *const c_char, id: u64) {
    // SAFETY: the name is null or a C string.
    events::write(Kind::FlowMark, &[id, 0], || unsafe { bytes(name) });
}

#[inline]
pub unsafe extern "C" fn flow_end(name: *const c_char, id: u64) {
    // SAFETY: the name is null or a C string.
    events::write(Kind::FlowMark, &[id, 1], || unsafe { bytes(name) });
}

#[inline]
pub unsafe extern "C" fn counter_set(counter: *const Counter, value: f64) {
    // SAFETY: it is null or a counter, whose texts are null or C strings.
    unsafe {
        if let Some(Counter { name, unit, state }) = counter.as_ref() {
            events::set(state, || [bytes(*name), bytes(*unit)], value);
        }
    }
}
