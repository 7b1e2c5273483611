//! What HIP's handles stand for: devices, streams, pinned memory, modules and kernels.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    ffi::{CStr, c_char},
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rocsys_platform::Agent;

use super::call::Call;
use crate::{
    os::shielded,
    record::Definition,
    session,
    sources::{agents, hsa, kernels},
};

pub type KernelNameByPointer = extern "C" fn(u64, u64) -> *const c_char;

struct Known {
    /// The executable that each module was loaded as.
    modules: BTreeMap<u64, u64>,
    kernels: BTreeSet<u64>,
    /// The agent of each stream.
    streams: BTreeMap<u64, u32>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known {
    modules: BTreeMap::new(),
    kernels: BTreeSet::new(),
    streams: BTreeMap::new(),
});
/// Some of the known kernel handles, so that most launches take no lock.
static RECENT_KERNELS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
static KERNEL_NAME: OnceLock<KernelNameByPointer> = OnceLock::new();

thread_local! {
    static DEVICE: Cell<Option<&'static Agent>> = const { Cell::new(None) };
}

pub fn connect(kernel_name: KernelNameByPointer) {
    KERNEL_NAME.get_or_init(|| kernel_name);
}

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn device() -> Option<&'static Agent> {
    DEVICE.get().or_else(|| {
        DEVICE.set(agents::of_hip_ordinal(0));
        DEVICE.get()
    })
}

/// The number of this thread's current GPU.
pub fn current_agent() -> u32 {
    device().map_or(0, |agent| agent.number)
}

pub fn agent_of_stream(handle: u64) -> u32 {
    let agent = known().streams.get(&handle).copied();
    agent.unwrap_or_else(current_agent)
}

pub fn device_set(call: &Call) {
    DEVICE.set(agents::of_hip_ordinal(call[0] as u32).or(DEVICE.get()));
}

pub fn stream_created(call: &Call) {
    if let Some(handle) = call.created() {
        let agent = current_agent();
        known().streams.insert(handle, agent);
        session::define(&Definition::StreamCreated { handle, agent });
    }
}

/// It is noted first, because another thread may get the handle as soon as it is free.
pub fn destroying_stream(call: &Call) {
    known().streams.remove(&call.stream());
    session::define(&Definition::StreamDestroyed(call.stream()));
}

/// ROCr sees this too, but cannot tell it from HIP's pinning of pageable memory for one copy.
pub fn memory_registered(call: &Call) {
    let agent = device().and_then(Agent::gpu).map_or(0, |gpu| gpu.near_cpu);
    if call[0] != 0 {
        session::define(&Definition::Allocated {
            address: call[0],
            bytes: call[1],
            agent,
        });
    }
}

pub fn unregistering_memory(call: &Call) {
    session::define(&Definition::Freed(call[0]));
}

pub fn loading_module(_: &Call) {
    hsa::take_last_loaded();
}

pub fn module_loaded(call: &Call) {
    if let Some((module, executable)) = call.created().zip(hsa::take_last_loaded()) {
        known().modules.insert(module, executable);
    }
}

pub fn unloading_module(call: &Call) {
    known().modules.remove(&call[0]);
}

/// `hipModuleGetFunction` has returned.
pub fn function_found(call: &Call) {
    if let Some((handle, name)) = call.created().zip(call.text(2)) {
        let executable = known().modules.get(&call[1]).copied();
        define_kernel(handle, name, executable.as_slice());
    }
}

/// `hipGetFuncBySymbol` has returned.
pub fn function_found_by_symbol(call: &Call) {
    if let Some(handle) = call.created() {
        name_by_host_function(handle, call[1]);
    }
}

fn define_kernel(handle: u64, name: &CStr, executables: &[u64]) {
    let kernel = kernels::lock().in_executables(name.to_bytes(), executables);
    session::define(&Definition::KernelHandle(handle, kernel));
    known().kernels.insert(handle);
}

fn name_by_host_function(handle: u64, host_function: u64) {
    // HIP looks the address up in a table, so any value is safe.
    let name = KERNEL_NAME.get().map(|name_of| name_of(host_function, 0));
    if let Some(name) = name.filter(|name| !name.is_null()) {
        // SAFETY: it is HIP's own string, which lives as long as the kernel is registered.
        define_kernel(handle, unsafe { CStr::from_ptr(name) }, &[]);
    }
}

/// Makes sure that the trace knows which kernel a handle stands for, in case its launch gets no
/// record or is part of a graph.
#[inline]
pub fn introduce_kernel(handle: u64) {
    let recent = &RECENT_KERNELS[(handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as usize];
    if recent.load(Relaxed) != handle {
        shielded(|| {
            if !known().kernels.contains(&handle) {
                name_by_host_function(handle, handle);
            }
        });
        recent.store(handle, Relaxed);
    }
}
