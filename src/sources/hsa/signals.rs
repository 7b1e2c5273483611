//! The signals that exist, who made them, and those that the tracer lends to work.

use std::{
    ptr,
    sync::atomic::{AtomicU64, Ordering::Acquire},
};

use rustc_hash::FxHashMap;

use super::{
    caller,
    runtime::{SUCCESS, Status},
    table::{Tables, originals},
    tracker,
};
use crate::os::shielded;

/// Words of ROCr's `SharedSignal`, whose address is a signal's handle.
const VALUE: usize = 1;
const END_STAMP: usize = 5;
const COPY_ENGINE_END_STAMP: usize = 12;
/// `HSA_AMD_SIGNAL_AMD_GPU_ONLY`.
const WITHOUT_INTERRUPT: u64 = 1;

originals! {
    CREATE = hsa_signal_create(i64, u32, *const u64, *mut u64);
    AMD_CREATE = hsa_amd_signal_create(i64, u32, *const u64, u64, *mut u64);
    ATTACH = hsa_amd_ipc_signal_attach(*const u8, *mut u64);
    DESTROY = hsa_signal_destroy(u64);
    pub STORE = hsa_signal_silent_store_screlease(u64, i64) -> ();
}

/// A signal's memory, to be read while the tracker is locked.
#[derive(Clone, Copy)]
pub struct Signal(u64);

/// When the last packet, and the last transfer of a copy engine, ended on a signal.
#[derive(Clone, Copy)]
pub struct Stamps([u64; 2]);

impl Signal {
    pub fn handle(self) -> u64 {
        self.0
    }

    fn word(self, index: usize) -> u64 {
        // SAFETY: only `Signals` makes one, of a live signal, and the tracker lets go of it before
        // the signal is destroyed.
        unsafe { &*(self.0 as *const AtomicU64).add(index) }.load(Acquire)
    }

    pub fn value(self) -> i64 {
        self.word(VALUE) as i64
    }

    pub fn stamps(self) -> Stamps {
        Stamps([END_STAMP, COPY_ENGINE_END_STAMP].map(|index| self.word(index)))
    }

    /// Unlike its value, this still tells once the program has reset the signal.
    pub fn has_ended_since(self, Stamps(before): Stamps) -> bool {
        let mut stamps = self.stamps().0.into_iter().zip(before);
        stamps.any(|(now, before)| now != 0 && now != before)
    }
}

#[derive(Default)]
pub struct Facts {
    pub is_hips: bool,
    /// The program adds to it, so several pieces of work may be about to share it.
    pub is_counter: bool,
    /// How many unfinished jobs will drop it.
    pub jobs: u32,
}

#[derive(Default)]
pub struct Signals {
    programs: FxHashMap<u64, Facts>,
    /// Our idle ones, without and with an interrupt.
    spare: [Vec<Signal>; 2],
}

impl Signals {
    pub fn get(&self, handle: u64) -> Option<(Signal, &Facts)> {
        Some((Signal(handle), self.programs.get(&handle)?))
    }

    pub fn facts(&mut self, handle: u64) -> Option<&mut Facts> {
        self.programs.get_mut(&handle)
    }

    pub fn is_pending(&self, handle: u64) -> bool {
        self.get(handle).is_some_and(|(one, _)| one.value() > 0)
    }

    /// One of ours, with the value 1.
    pub fn lend(&mut self, interrupts: bool) -> Option<Signal> {
        if let Some(signal) = self.spare[usize::from(interrupts)].pop() {
            // SAFETY: the signal is ours and idle.
            unsafe { STORE.get()(signal.0, 1) };
            return Some(signal);
        }
        let (mut handle, attributes) = (0, if interrupts { 0 } else { WITHOUT_INTERRUPT });
        // SAFETY: no consumers are listed, and the result goes to a local.
        let status = unsafe { AMD_CREATE.get()(1, 0, ptr::null(), attributes, &mut handle) };
        (status == SUCCESS).then_some(Signal(handle))
    }

    pub fn take_back(&mut self, signal: Signal, interrupts: bool) {
        self.spare[usize::from(interrupts)].push(signal);
    }

    pub fn destroy_spare(&mut self) {
        for signal in self.spare.iter_mut().flat_map(|spare| spare.drain(..)) {
            // SAFETY: the signal is ours and idle.
            unsafe { DESTROY.get()(signal.0) };
        }
    }
}

pub fn wrap(tables: &mut Tables) -> Option<()> {
    STORE.find(tables)?;
    AMD_CREATE.find(tables)?;
    DESTROY.find(tables)?;
    CREATE.replace(tables, create);
    AMD_CREATE.replace(tables, amd_create);
    ATTACH.replace(tables, attach);
    DESTROY.replace(tables, destroy);
    macro_rules! wrap_adding {
        ($($name:ident)*) => {$({
            originals! { ADD = $name(u64, i64) -> (); }
            unsafe extern "C-unwind" fn add(signal: u64, value: i64) {
                tracker::with(|tracker| tracker.signals.facts(signal).map(|facts| facts.is_counter = true));
                // SAFETY: these are the caller's arguments.
                unsafe { ADD.get()(signal, value) }
            }
            ADD.replace(tables, add);
        })*};
    }
    wrap_adding! {
        hsa_signal_add_relaxed hsa_signal_add_scacquire
        hsa_signal_add_screlease hsa_signal_add_scacq_screl
    }
    Some(())
}

/// # Safety
/// A call that succeeded has written to `result`.
unsafe fn created(status: Status, result: *const u64) -> Status {
    if status == SUCCESS {
        let frames = shielded(caller::frames).unwrap_or_default();
        tracker::with(|tracker| {
            let facts = Facts {
                is_hips: tracker.callers.is_hip(&frames),
                ..Facts::default()
            };
            // SAFETY: the call succeeded.
            tracker.signals.programs.insert(unsafe { *result }, facts)
        });
    }
    status
}

unsafe extern "C-unwind" fn create(
    value: i64,
    count: u32,
    consumers: *const u64,
    result: *mut u64,
) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe { created(CREATE.get()(value, count, consumers, result), result) }
}

unsafe extern "C-unwind" fn amd_create(
    value: i64,
    count: u32,
    consumers: *const u64,
    attributes: u64,
    result: *mut u64,
) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe {
        let status = AMD_CREATE.get()(value, count, consumers, attributes, result);
        created(status, result)
    }
}

unsafe extern "C-unwind" fn attach(shared: *const u8, result: *mut u64) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe { created(ATTACH.get()(shared, result), result) }
}

unsafe extern "C-unwind" fn destroy(handle: u64) -> Status {
    tracker::with(|tracker| {
        tracker.jobs.let_go_of(&mut tracker.signals, handle);
        tracker.signals.programs.remove(&handle)
    });
    // SAFETY: this is the caller's argument.
    unsafe { DESTROY.get()(handle) }
}
