//! Hardware queues. HIP's are only read. The packets of all others pass through the tracer.

use std::{
    ffi::c_void,
    mem, slice,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use rocsys_settings::Source;
use rustc_hash::FxHashMap;

use super::{
    caller, calls,
    executing::Ring,
    jobs::{Dispatch, Job, Timing},
    packet::Packet,
    runtime::{self, SUCCESS, Status},
    table::{Tables, originals},
    tracker::{self, Tracker},
};
use crate::{
    os::shielded,
    record::KernelLaunch,
    session::{self, Recorder},
    sources::{is_on, kernels},
};

/// ROCr has one such queue for each GPU and shares it, so it cannot be intercepted.
const COOPERATIVE: u32 = 2;
/// Of a longer run of barriers before a kernel, only the last so many are remembered.
const MAX_BARRIERS: usize = 8;

/// The start of an `hsa_queue_t`.
#[repr(C)]
pub struct Header {
    kind: u32,
    features: u32,
    pub packets: *const Packet,
    doorbell: u64,
    pub size: u32,
}

pub type Writer = unsafe extern "C-unwind" fn(*const Packet, u64);
type Interceptor = unsafe extern "C-unwind" fn(*const Packet, u64, u64, *mut Header, Writer);

originals! {
    CREATE = hsa_queue_create(u64, u32, u32, usize, *mut c_void, u32, u32, *mut *mut Header);
    CREATE_INTERCEPTED = hsa_amd_queue_intercept_create(u64, u32, u32, usize, *mut c_void, u32, u32, *mut *mut Header);
    INTERCEPT = hsa_amd_queue_intercept_register(*mut Header, Interceptor, *mut Header);
    DESTROY = hsa_queue_destroy(*mut Header);
    SET_PROFILED = hsa_amd_profiling_set_profiler_enabled(*mut Header, i32);
    pub READ_INDEX = hsa_queue_load_read_index_scacquire(*const Header) -> u64;
    pub WRITE_INDEX = hsa_queue_load_write_index_scacquire(*const Header) -> u64;
}

pub enum Access {
    Read(Ring),
    Intercepted {
        agent_handle: u64,
        doorbell: u64,
        /// Those since the last kernel.
        barriers: Vec<Packet>,
    },
    /// The track of an agent's copies.
    Copies,
}

pub struct Queue {
    pub agent: u32,
    pub number: u32,
    pub access: Access,
}

/// By address; an agent's copies by the agent's handle.
#[derive(Default)]
pub struct Queues(pub FxHashMap<u64, Queue>);

impl Queues {
    /// The queue's number. A new one gets the lowest that is free on its agent.
    pub fn number(&mut self, key: u64, agent: u32, access: Access) -> u32 {
        if let Some(known) = self.0.get(&key) {
            return known.number;
        }
        let is_free = |n: &u32| self.0.values().all(|q| (q.agent, q.number) != (agent, *n));
        let number = (0..u32::MAX).find(is_free).unwrap_or_default();
        let queue = Queue {
            agent,
            number,
            access,
        };
        self.0.insert(key, queue);
        number
    }
}

/// Counts the intercepted queues whose doorbells hash alike.
fn doorbells_like(signal: u64) -> &'static AtomicU32 {
    static COUNTS: [AtomicU32; 1021] = [const { AtomicU32::new(0) }; 1021];
    &COUNTS[signal as usize % COUNTS.len()]
}

/// It takes no lock, and is seldom true of another signal.
pub fn may_be_doorbell(signal: u64) -> bool {
    doorbells_like(signal).load(Relaxed) > 0
}

pub fn wrap(tables: &mut Tables) -> Option<()> {
    CREATE_INTERCEPTED.find(tables)?;
    INTERCEPT.find(tables)?;
    READ_INDEX.find(tables)?;
    WRITE_INDEX.find(tables)?;
    SET_PROFILED.find(tables)?;
    if is_on(Source::Kernel) {
        CREATE.replace(tables, create);
        DESTROY.replace(tables, destroy);
        SET_PROFILED.replace(tables, set_profiled);
    }
    Some(())
}

unsafe extern "C-unwind" fn create(
    agent_handle: u64,
    size: u32,
    kind: u32,
    on_error: usize,
    data: *mut c_void,
    scratch: u32,
    lds: u32,
    result: *mut *mut Header,
) -> Status {
    let gpu = runtime::agent_of(agent_handle).filter(|agent| agent.gpu().is_some());
    let frames = shielded(caller::frames).unwrap_or_default();
    let is_hips = tracker::with(|tracker| tracker.callers.is_hip(&frames));
    // SAFETY: these are the caller's arguments, which both functions take.
    let make = |function: unsafe extern "C-unwind" fn(_, _, _, _, _, _, _, _) -> Status| unsafe {
        function(
            agent_handle,
            size,
            kind,
            on_error,
            data,
            scratch,
            lds,
            result,
        )
    };
    let is_intercepted = gpu.is_some()
        && is_hips == Some(false)
        && kind != COOPERATIVE
        && make(CREATE_INTERCEPTED.get()) == SUCCESS;
    let status = match is_intercepted {
        true => SUCCESS,
        false => make(CREATE.get()),
    };
    if let Some(gpu) = gpu.filter(|_| status == SUCCESS) {
        // SAFETY: the queue has just been made. `destroy` takes it out of the tracker.
        let (queue, access) = unsafe {
            match is_intercepted {
                true => (*result, intercept(*result, agent_handle)),
                false => (*result, Access::Read(Ring::new(*result))),
            }
        };
        tracker::with(|tracker| {
            tracker.queues.number(queue as u64, gpu.number, access);
            tracker.watch();
        });
    }
    status
}

/// # Safety
/// The queue is new, and was made to be intercepted.
unsafe fn intercept(queue: *mut Header, agent_handle: u64) -> Access {
    // SAFETY: as the caller promises.
    let doorbell = unsafe {
        SET_PROFILED.get()(queue, 1);
        INTERCEPT.get()(queue, on_packets, queue);
        (*queue).doorbell
    };
    doorbells_like(doorbell).fetch_add(1, Relaxed);
    Access::Intercepted {
        agent_handle,
        doorbell,
        barriers: Vec::new(),
    }
}

unsafe extern "C-unwind" fn destroy(queue: *mut Header) -> Status {
    let known = tracker::with(|tracker| {
        tracker.sweep();
        tracker.queues.0.remove(&(queue as u64))
    });
    // SAFETY: this is the caller's argument.
    let status = unsafe { DESTROY.get()(queue) };
    if let Some(known) = known.flatten()
        && let Access::Intercepted { doorbell, .. } = known.access
    {
        doorbells_like(doorbell).fetch_sub(1, Relaxed);
        tracker::with(|Tracker { jobs, signals, .. }| jobs.abandon(signals, queue as u64));
    }
    status
}

unsafe extern "C-unwind" fn set_profiled(queue: *mut Header, enable: i32) -> Status {
    let is_needed = tracker::with(|tracker| {
        let known = tracker.queues.0.get(&(queue as u64));
        known.is_some_and(|known| matches!(known.access, Access::Intercepted { .. }))
    });
    // SAFETY: this is the caller's queue.
    unsafe { SET_PROFILED.get()(queue, enable | i32::from(is_needed == Some(true))) }
}

/// ROCr calls this when a doorbell rings, one thread at a time for each queue.
unsafe extern "C-unwind" fn on_packets(
    packets: *const Packet,
    count: u64,
    index: u64,
    queue: *mut Header,
    write: Writer,
) {
    // ROCr can hold back only one write for a full queue.
    let mut rewritten = Vec::with_capacity(2 * count as usize);
    // SAFETY: ROCr passes that many packets.
    for (packet, index) in unsafe { slice::from_raw_parts(packets, count as usize) }
        .iter()
        .zip(index..)
    {
        match tracker::with(|tracker| admit(tracker, queue as u64, index, packet)).flatten() {
            None => rewritten.push(*packet),
            Some(ours) => {
                rewritten.push(packet.with_signal(ours));
                rewritten.extend((packet.signal() != 0).then(|| packet.signal_carrier()));
            }
        }
    }
    // SAFETY: the writer copies the packets.
    unsafe { write(rewritten.as_ptr(), rewritten.len() as u64) };
}

/// Records a dispatch. Returns the signal that it must have in place of its own, if any.
fn admit(tracker: &mut Tracker, key: u64, index: u64, packet: &Packet) -> Option<u64> {
    let Tracker {
        signals,
        queues,
        jobs,
        ..
    } = tracker;
    jobs.let_go_of(signals, packet.signal());
    let queue = queues.0.get_mut(&key)?;
    let Access::Intercepted {
        agent_handle,
        barriers,
        ..
    } = &mut queue.access
    else {
        return None;
    };
    if packet.is_barrier() {
        barriers.drain(..barriers.len().saturating_sub(MAX_BARRIERS - 1));
        barriers.push(*packet);
    }
    let barriers = packet.is_dispatch().then(|| mem::take(barriers))?;
    if !session::is_recording() {
        return None;
    }
    jobs.harvest(signals, packet.signal());
    // A signal that counts several pieces of work holds the times of only one.
    let (signal, timing) = match signals.get(packet.signal()) {
        Some((own, facts)) if own.value() == 1 && !facts.is_counter && facts.jobs == 0 => {
            (own, Timing::Programs)
        }
        _ => (signals.lend(false)?, Timing::Ours),
    };
    let kernel = kernels::lock().launched(packet.kernel_object());
    let launch = calls::launch(calls::PACKET, queue.agent, queue.number);
    let work = packet.work(kernel);
    Recorder::current().write_body(&KernelLaunch { launch, work });
    let job = Job {
        launch,
        timing,
        programs_signal: packet.signal(),
        dispatch: Some(Dispatch {
            queue: key,
            agent_handle: *agent_handle,
            symbol: kernel.map_or(0, |kernel| kernel.symbol),
            index,
            barriers,
        }),
    };
    jobs.add(signals, signal, job);
    (timing == Timing::Ours).then_some(signal.handle())
}
