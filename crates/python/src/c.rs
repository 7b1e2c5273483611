//! `include/rocsys_perfetto.h`. The library is not linked: the Python package loads it first,
//! unless the process has it already.

use std::{
    ffi::{CString, c_char, c_int},
    sync::atomic::AtomicU64,
};

unsafe extern "C" {
    pub fn rocsys_perfetto_start(settings: *const *const c_char) -> c_int;
    pub safe fn rocsys_perfetto_stop() -> c_int;
    pub safe fn rocsys_perfetto_snapshot() -> c_int;
    pub safe fn rocsys_perfetto_message() -> *const c_char;
    pub safe fn rocsys_perfetto_pause();
    pub safe fn rocsys_perfetto_resume();
    pub safe fn rocsys_perfetto_is_recording() -> bool;
    pub fn rocsys_perfetto_begin(name: *const c_char) -> u32;
    pub safe fn rocsys_perfetto_end(slice: u32);
    pub fn rocsys_perfetto_mark(name: *const c_char);
    pub fn rocsys_perfetto_flow(name: *const c_char, id: u64);
    pub fn rocsys_perfetto_flow_end(name: *const c_char, id: u64);
    pub safe fn rocsys_perfetto_counter_set(counter: &Counter, value: f64);
}

/// A `rocsys_perfetto_counter` that owns its texts.
#[repr(C)]
pub struct Counter {
    name: *mut c_char,
    unit: *mut c_char,
    private_state: AtomicU64,
}

// SAFETY: its texts are its own, and never change.
unsafe impl Send for Counter {}
// SAFETY: as above.
unsafe impl Sync for Counter {}

impl Counter {
    pub fn new(name: CString, unit: CString) -> Self {
        Self {
            name: name.into_raw(),
            unit: unit.into_raw(),
            private_state: AtomicU64::new(0),
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: both came from `into_raw`.
        drop(unsafe { [CString::from_raw(self.name), CString::from_raw(self.unit)] });
    }
}
