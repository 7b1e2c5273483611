//! Source `pc-sampling`: where the waves of the chosen kernels are.

mod lines;
mod plan;
mod sites;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use zerocopy::FromBytes;

use super::{
    code_objects, gpus,
    kernels::{self, ENQUEUE, TimedDispatch},
    lock,
};
use crate::{
    os::notice,
    session,
    sources::rocprofiler::{
        client::{self, sdk},
        sdk::{Event, Record, Sdk, Version, call},
    },
};
use sites::{Hit, Sites};

const PC_SAMPLING: u32 = 2;
/// Samples name their dispatch, and come well after it has ended. This many are remembered.
const MAX_DISPATCHES: usize = 1 << 18;
/// Why a wave did not issue its instruction, by the SDK's number.
const STALLS: [&str; 10] = [
    "unknown",
    "no instruction",
    "ALU dependency",
    "waitcnt",
    "internal instruction",
    "barrier",
    "another wave won",
    "execution unit busy",
    "other wait",
    "sleep",
];

#[derive(FromBytes)]
#[repr(C)]
struct HostTrap {
    size_and_hardware: [u64; 2],
    code_object_and_offset: [u64; 2],
    lanes: u64,
    ns: u64,
    dispatch: u64,
}

#[derive(FromBytes)]
#[repr(C)]
struct Stochastic {
    size: u64,
    flags_and_wave: [u8; 2],
    /// In its lowest bit.
    has_issued: u8,
    hardware: u64,
    code_object_and_offset: [u64; 2],
    lanes_and_workgroup: [u64; 3],
    ns: u64,
    dispatch: u64,
    correlation: [u64; 2],
    /// In its lowest four bits.
    stall: u32,
}

/// The agent and the symbol of each chosen dispatch.
static DISPATCHES: Mutex<BTreeMap<u64, (u32, Arc<str>)>> = Mutex::new(BTreeMap::new());
static SITES: Mutex<Option<Sites>> = Mutex::new(None);

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    if sdk.version < Version(0, 6, 0) {
        return Err(format!(
            "it needs rocprofiler-sdk 0.6, and this is {}",
            sdk.version
        ));
    }
    let context = sdk.context()?;
    let buffer = client::flushed_buffer(context, on_records)?;
    let (function, mut is_sampling) = (c"rocprofiler_configure_pc_sampling_service", false);
    let mut refusals = BTreeMap::<String, Vec<String>>::new();
    for gpu in gpus(sdk) {
        // SAFETY: it takes an agent, a method, a unit, an interval, a buffer and flags.
        let configured = plan::choose(sdk, gpu.handle).and_then(|(offer, interval)| unsafe {
            call!(
                sdk,
                function,
                context,
                gpu.handle,
                offer.method,
                offer.unit,
                interval,
                buffer,
                0_i32
            )
        });
        match configured {
            Ok(()) => is_sampling = true,
            Err(cause) => refusals
                .entry(cause)
                .or_default()
                .push(gpu.number.to_string()),
        }
    }
    for (cause, gpus) in refusals {
        notice::say(format_args!(
            "no PC sampling on GPU {}: {cause}",
            gpus.join(", ")
        ));
    }
    if !is_sampling {
        return Ok(());
    }
    code_objects::follow(sdk)?;
    kernels::follow(sdk, context)?;
    sdk.listen(context, c"KERNEL_DISPATCH", &[ENQUEUE], on_dispatch)?;
    sdk.start(context)
}

fn on_dispatch(event: &Event) {
    // SAFETY: that is this kind's payload.
    let dispatch = unsafe { event.payload.read::<TimedDispatch>() }.dispatch;
    if event.is_start()
        && let Some(kernel) = kernels::chosen(dispatch.kernel)
        && let Some(agent) = sdk().agent(dispatch.agent)
    {
        let mut dispatches = lock(&DISPATCHES);
        if dispatches.len() >= MAX_DISPATCHES {
            dispatches.pop_first();
        }
        dispatches.insert(dispatch.id, (agent.number, kernel.symbol));
    }
}

fn on_records(records: &[&Record]) {
    if session::is_live() {
        let samples: Vec<_> = records.iter().filter_map(|record| read(record)).collect();
        lock(&SITES).get_or_insert_default().record(&samples);
    }
}

/// `None` for a sample that the hardware calls invalid, or that is of no chosen dispatch.
fn read(record: &Record) -> Option<(u64, Hit)> {
    let kind = (record.category, sdk().version.0, record.kind);
    let (ns, dispatch, [code_object, offset], stall) = match kind {
        (PC_SAMPLING, 0, 1) | (PC_SAMPLING, 1, 2) => {
            // SAFETY: that is this kind's payload.
            let sample: HostTrap = unsafe { record.payload.read() };
            (
                sample.ns,
                sample.dispatch,
                sample.code_object_and_offset,
                None,
            )
        }
        (PC_SAMPLING, 1, 3) => {
            // SAFETY: that is this kind's payload.
            let sample: Stochastic = unsafe { record.payload.read() };
            let stall = STALLS.get(sample.stall as usize & 15).unwrap_or(&STALLS[0]);
            let stall = (sample.has_issued & 1 == 0).then_some(*stall);
            (
                sample.ns,
                sample.dispatch,
                sample.code_object_and_offset,
                stall,
            )
        }
        _ => return None,
    };
    let (agent, kernel) = lock(&DISPATCHES).get(&dispatch)?.clone();
    Some((
        ns,
        Hit {
            agent,
            kernel,
            code_object,
            offset,
            stall,
        },
    ))
}
