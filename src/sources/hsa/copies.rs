//! Asynchronous copies that HIP did not ask for.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rocsys_settings::Source;

use super::{
    calls,
    jobs::{Job, RELAYED, Timing},
    queues::Access,
    runtime::{self, SUCCESS, Status},
    signals,
    table::{Tables, originals},
    tracker::{self, Tracker},
};
use crate::{
    record::{CopyLaunch, CopyWork, Side},
    session::{self, Recorder},
    sources::{is_on, rocprofiler},
};

const LESS_THAN: i32 = 2;
/// The value that tells a relay that its copy was refused.
const REFUSED: i64 = -2;
const HOST_TO_DEVICE: i32 = 1;
const DEVICE_TO_HOST: i32 = 2;
const UNKNOWN_POINTER: u32 = 0;
const LOCKED_POINTER: u32 = 2;

#[derive(Default)]
#[repr(C)]
struct PointerInfo {
    size: u32,
    kind: u32,
    rest: [u64; 6],
}

/// Our signal and the program's.
type Relay = [u64; 2];
type Handler = unsafe extern "C" fn(i64, *mut Relay) -> bool;
type Dim3 = [u32; 3];

originals! {
    COPY = hsa_amd_memory_async_copy(u64, u64, u64, u64, u64, u32, *const u64, u64);
    ON_ENGINE = hsa_amd_memory_async_copy_on_engine(u64, u64, u64, u64, u64, u32, *const u64, u64, i32, bool);
    RECT = hsa_amd_memory_async_copy_rect(*const u64, *const Dim3, *const u64, *const Dim3, *const Dim3, u64, i32, u32, *const u64, u64);
    POINTER_INFO = hsa_amd_pointer_info(u64, *mut PointerInfo, usize, usize, usize);
    SET_PROFILED = hsa_amd_profiling_async_copy_enable(bool);
    ON_SIGNAL = hsa_amd_signal_async_handler(u64, i32, i64, Handler, *mut Relay);
    SUBTRACT = hsa_signal_subtract_screlease(u64, i64) -> ();
}

/// A copy has been timed, so ROCr must go on stamping them.
static NEEDS_STAMPS: AtomicBool = AtomicBool::new(false);

pub fn wrap(tables: &mut Tables) -> Option<()> {
    POINTER_INFO.find(tables)?;
    ON_SIGNAL.find(tables)?;
    SUBTRACT.find(tables)?;
    SET_PROFILED.find(tables)?;
    NEEDS_STAMPS.store(false, SeqCst);
    SET_PROFILED.replace(tables, set_profiled);
    COPY.replace(tables, copy);
    ON_ENGINE.replace(tables, copy_on_engine);
    RECT.replace(tables, copy_rect);
    Some(())
}

/// Whether a copy with this completion signal would be recorded here.
pub fn is_timed(signal: u64) -> bool {
    match rocprofiler::is_taken() {
        true => rocprofiler::wants_own_copy(),
        false => tracker::with(|tracker| is_wanted(tracker, signal)) == Some(true),
    }
}

fn is_wanted(tracker: &Tracker, signal: u64) -> bool {
    let facts = tracker.signals.get(signal);
    facts.is_some_and(|(_, facts)| !facts.is_hips) && session::is_recording() && is_on(Source::Copy)
}

/// The handle of the agent that does a copy, and the copy.
type Described = Option<(u64, CopyWork)>;

/// Runs `submit` with the completion signal that the copy must have.
fn timed(
    function: &str,
    signal: u64,
    describe: impl FnOnce() -> Described,
    submit: impl FnOnce(u64) -> Status,
) -> Status {
    if rocprofiler::is_taken() {
        return rocprofiler::submit_copy(function, describe, || submit(signal));
    }
    let admitted = tracker::with(|tracker| {
        let admitted =
            is_wanted(tracker, signal).then(|| admit(tracker, function, signal, describe()?));
        if admitted.flatten().is_none() {
            tracker.jobs.let_go_of(&mut tracker.signals, signal);
            for queue in tracker.queues.0.values_mut() {
                if let Access::Read(ring) = &mut queue.access {
                    ring.note_reuse(signal);
                }
            }
        }
        admitted.flatten()
    });
    let Some(timing_signal) = admitted.flatten() else {
        return submit(signal);
    };
    let status = submit(timing_signal);
    if status != SUCCESS && timing_signal == signal {
        tracker::with(|tracker| tracker.jobs.let_go_of(&mut tracker.signals, signal));
    } else if status != SUCCESS {
        // SAFETY: the signal is ours until its relay has run.
        unsafe { SUBTRACT.get()(timing_signal, 1 - REFUSED) };
    }
    status
}

fn admit(
    tracker: &mut Tracker,
    function: &str,
    programs_signal: u64,
    (agent_handle, work): (u64, CopyWork),
) -> Option<u64> {
    let agent = runtime::agent_of(agent_handle).filter(|_| work.bytes > 0)?;
    if !NEEDS_STAMPS.swap(true, SeqCst) {
        // SAFETY: ROCr is running.
        unsafe { SET_PROFILED.get()(true) };
    }
    tracker.watch();
    let Tracker {
        signals,
        queues,
        jobs,
        ..
    } = tracker;
    jobs.harvest(signals, programs_signal);
    let (signal, timing) = match signals.get(programs_signal)? {
        (own, facts) if facts.jobs == 0 => (own, Timing::Programs),
        _ => (signals.lend(true)?, Timing::Relayed),
    };
    if timing == Timing::Relayed {
        let pair = Box::into_raw(Box::new([signal.handle(), programs_signal]));
        // SAFETY: the handler takes over the box, unless ROCr refuses it.
        unsafe {
            if ON_SIGNAL.get()(signal.handle(), LESS_THAN, 1, relay, pair) != SUCCESS {
                drop(Box::from_raw(pair));
                signals.take_back(signal, true);
                return None;
            }
        }
    }
    let queue = queues.number(agent_handle, agent.number, Access::Copies);
    let launch = calls::launch(function, agent.number, queue);
    Recorder::current().write_body(&CopyLaunch { launch, work });
    let job = Job {
        launch,
        timing,
        programs_signal,
        dispatch: None,
    };
    jobs.add(signals, signal, job);
    Some(signal.handle())
}

/// ROCr orders copies only through their signals, so a later drop changes no order.
unsafe extern "C" fn relay(value: i64, pair: *mut Relay) -> bool {
    // SAFETY: this is the box from `admit`. The program's signal lives until it has dropped.
    unsafe {
        let [ours, programs] = *Box::from_raw(pair);
        signals::STORE.get()(ours, RELAYED);
        if value != REFUSED {
            SUBTRACT.get()(programs, 1);
        }
    }
    false
}

/// Whether this is memory that the program got without ROCr.
pub fn is_from_the_system(address: u64) -> bool {
    if !POINTER_INFO.is_found() {
        return false;
    }
    let mut info = PointerInfo {
        size: size_of::<PointerInfo>() as u32,
        ..PointerInfo::default()
    };
    // SAFETY: ROCr writes at most `size` bytes, and is not asked for the list of agents.
    let status = unsafe { POINTER_INFO.get()(address, &mut info, 0, 0, 0) };
    status == SUCCESS && [UNKNOWN_POINTER, LOCKED_POINTER].contains(&info.kind)
}

/// Each end is an address and an agent's handle.
fn linear(to: (u64, u64), from: (u64, u64), bytes: u64) -> Described {
    let side = |(address, handle)| {
        let agent = runtime::agent_of(handle)?;
        // A caller may name the GPU that is to do the copy at both ends, as OpenMP does.
        let is_host = agent.gpu().is_none() || (to.1 == from.1 && is_from_the_system(address));
        let claim = if is_host {
            Side::HOST
        } else {
            agent.number.into()
        };
        Some(Side { address, claim })
    };
    let (source, destination) = (side(from)?, side(to)?);
    let work = CopyWork {
        source,
        destination,
        bytes,
    };
    Some((
        if source.claim == Side::HOST {
            to.1
        } else {
            from.1
        },
        work,
    ))
}

unsafe extern "C-unwind" fn set_profiled(enable: bool) -> Status {
    // SAFETY: the function takes either value.
    let set = || unsafe { SET_PROFILED.get()(enable || NEEDS_STAMPS.load(SeqCst)) };
    // The lock keeps a first timed copy from coming between the load and the call.
    tracker::with(|_| set()).unwrap_or_else(set)
}

unsafe extern "C-unwind" fn copy(
    to: u64,
    to_agent: u64,
    from: u64,
    from_agent: u64,
    bytes: u64,
    count: u32,
    after: *const u64,
    signal: u64,
) -> Status {
    let describe = || linear((to, to_agent), (from, from_agent), bytes);
    // SAFETY: these are the caller's arguments, or a signal that stands for its own.
    timed(COPY.name(), signal, describe, |signal| unsafe {
        COPY.get()(to, to_agent, from, from_agent, bytes, count, after, signal)
    })
}

unsafe extern "C-unwind" fn copy_on_engine(
    to: u64,
    to_agent: u64,
    from: u64,
    from_agent: u64,
    bytes: u64,
    count: u32,
    after: *const u64,
    signal: u64,
    engine: i32,
    force: bool,
) -> Status {
    let describe = || linear((to, to_agent), (from, from_agent), bytes);
    // SAFETY: these are the caller's arguments, or a signal that stands for its own.
    timed(ON_ENGINE.name(), signal, describe, |signal| unsafe {
        ON_ENGINE.get()(
            to, to_agent, from, from_agent, bytes, count, after, signal, engine, force,
        )
    })
}

unsafe extern "C-unwind" fn copy_rect(
    to: *const u64,
    to_offset: *const Dim3,
    from: *const u64,
    from_offset: *const Dim3,
    range: *const Dim3,
    agent: u64,
    direction: i32,
    count: u32,
    after: *const u64,
    signal: u64,
) -> Status {
    let describe = || {
        // SAFETY: ROCr reads all three unless one is null. A pitched pointer starts with its base.
        let (&to, &from, range) = unsafe { (to.as_ref()?, from.as_ref()?, range.as_ref()?) };
        let side = |address, is_host| Side {
            address,
            claim: if is_host { Side::HOST } else { Side::DEVICE },
        };
        let work = CopyWork {
            source: side(from, direction == HOST_TO_DEVICE),
            destination: side(to, direction == DEVICE_TO_HOST),
            bytes: range
                .map(u64::from)
                .into_iter()
                .try_fold(1, u64::checked_mul)?,
        };
        Some((agent, work))
    };
    // SAFETY: these are the caller's arguments, or a signal that stands for its own.
    timed(RECT.name(), signal, describe, |signal| unsafe {
        RECT.get()(
            to,
            to_offset,
            from,
            from_offset,
            range,
            agent,
            direction,
            count,
            after,
            signal,
        )
    })
}
