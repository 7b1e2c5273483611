//! What only the SDK can tell.

mod att;
mod code_objects;
mod counters;
mod kernels;
mod measured;
mod migration;
mod pc_sampling;
mod scratch;

use std::{
    ffi::CStr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rocsys_settings::{Settings, Source};

use super::sdk::Sdk;
use crate::{os::notice, session, sources::is_on};

/// A GPU that ROCr would use if it started now.
struct Gpu {
    /// The SDK's.
    handle: u64,
    number: u32,
    arch: String,
}

pub fn need_the_sdk(settings: &Settings) -> bool {
    Source::HARDWARE
        .iter()
        .any(|&one| settings.sources.contains(one))
}

/// Runs in the client's initialiser, the only place where the SDK takes new contexts. Neither HIP
/// nor ROCr may be called yet.
///
/// `work::give_tickets` makes a context's external correlation ids `Ticket`s, which hold the
/// `corr_id` of a dispatch. `client::flushed_buffer` makes a buffer that needs no more care.
pub fn configure(sdk: &'static Sdk) {
    if is_on(Source::Memory) {
        // An older driver reports neither, which costs the trace nothing else.
        let _ = scratch::configure(sdk);
        let _ = migration::configure(sdk);
    }
    for source in Source::HARDWARE.into_iter().filter(|&source| is_on(source)) {
        let configured = match source {
            Source::Counters => counters::configure(sdk),
            Source::PcSampling => pc_sampling::configure(sdk),
            _ => att::configure(sdk),
        };
        if let Err(cause) = configured {
            notice::say(format_args!("source {} is off: {cause}", source.name()));
        }
    }
}

fn gpus(sdk: &Sdk) -> Vec<Gpu> {
    let agents = rocsys_platform::agents().unwrap_or_default();
    let gpus = agents.iter().filter_map(|agent| {
        let gpu = agent.gpu().filter(|gpu| gpu.hsa_index.is_some())?;
        let device = sdk
            .devices()
            .iter()
            .find(|one| one.node_id == agent.node_id)?;
        Some(Gpu {
            handle: device.handle,
            number: agent.number,
            arch: gpu.arch.clone(),
        })
    });
    gpus.collect()
}

/// The name under which this SDK has a function that was renamed.
fn spelling(sdk: &Sdk, [newer, older]: [&'static CStr; 2]) -> &'static CStr {
    // SAFETY: the address is not called.
    match unsafe { sdk.function::<*const ()>(newer) } {
        Ok(_) => newer,
        Err(_) => older,
    }
}

fn settings() -> &'static Settings {
    session::settings().expect("only an armed tracer joins the SDK")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
