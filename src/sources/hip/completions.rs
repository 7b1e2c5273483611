//! HIP's records of finished kernels and copies. They come late, in batches, and on any thread.

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_void},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rocsys_settings::Source;
use rustix::time::ClockId;

use super::callback::{DECLINED, WANTED};
use crate::{
    os::clock,
    record::{Completion, Kernel},
    session::{self, Recorder},
    sources::{
        agents,
        hsa::{
            replays,
            stamps::{self, Span},
        },
        is_on, kernels,
    },
};

const DISPATCH: u32 = 0;
const COPY: u32 = 1;

/// OpenCL's command types.
const TASK: u32 = 0x11f1;
const READS: [u32; 3] = [0x11f3, 0x11f6, 0x1201];
const WRITES: [u32; 3] = [0x11f4, 0x11f7, 0x1202];
const FILLS: [u32; 2] = [0x1207, 0x1208];

#[repr(C)]
struct Activity {
    domain: u32,
    command: u32,
    operation: u32,
    correlation: u64,
    begin_ns: u64,
    end_ns: u64,
    driver_node: u32,
    queue: u64,
    /// The kernel's name, or a count of bytes.
    detail: u64,
}

static ATTACHED_NS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// This thread's latest call in a pause was a launch.
    static LAUNCHES_IN_A_PAUSE: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub fn note_call_in_a_pause(is_launch: bool) {
    LAUNCHES_IN_A_PAUSE.set(is_launch);
}

/// HIP 6.3 and later ask about dispatches again before they report any command. Work from before a
/// pause must still be reported, so in a pause only launches are declined.
fn is_wanted(operation: u32) -> bool {
    if session::is_recording() {
        LAUNCHES_IN_A_PAUSE.set(false);
        return operation <= COPY;
    }
    operation == DISPATCH && session::is_live() && !LAUNCHES_IN_A_PAUSE.get()
}

pub fn connect() {
    let _ = ATTACHED_NS.compare_exchange(0, clock::now_ns(ClockId::Boottime), Relaxed, Relaxed);
}

/// # Safety
/// `data` is what HIP passes for a command.
pub unsafe fn on_command(operation: u32, data: *mut c_void) -> c_int {
    replays::end_turn();
    match data as usize {
        // HIP asks whether to time a new command. It times no copy unless dispatches are wanted.
        0 if is_wanted(operation) && (is_on(Source::Kernel) || is_on(Source::Copy)) => WANTED,
        0 => DECLINED,
        // Newer releases announce that a record will follow.
        1 => WANTED,
        _ => {
            // SAFETY: any other value points to a record, for the length of this call.
            let completion = session::is_live().then(|| unsafe { completion(&*data.cast()) });
            // HIP times some commands unasked, and those of a declined call have no id.
            let is_kept = |one: &Completion| one.correlation != 0 || session::is_recording();
            if let Some(completion) = completion.flatten().filter(is_kept) {
                Recorder::current().write_body(&completion);
            }
            WANTED
        }
    }
}

/// # Safety
/// The record is HIP's, and is being reported.
unsafe fn completion(activity: &Activity) -> Option<Completion> {
    let agent = agents::of_driver_node(activity.driver_node)?.number;
    let (mut bytes, mut kernel) = (0, Kernel::default());
    let what = match activity.operation {
        DISPATCH => {
            // SAFETY: a dispatch has its kernel's name there, or null.
            let name = (activity.detail != 0)
                .then(|| unsafe { CStr::from_ptr(activity.detail as *const c_char) });
            let name = name.map_or(&[][..], CStr::to_bytes);
            // In a graph, HIP reports the kernels that it copies and fills with as kernels.
            let what = work_of_kernel(name).filter(|_| activity.command == TASK);
            let what = what.unwrap_or(Completion::KERNEL);
            if what == Completion::KERNEL && !name.is_empty() && is_on(Source::Kernel) {
                kernel = kernels::lock().on_agent(name, agent);
            }
            what
        }
        COPY => {
            bytes = activity.detail;
            match activity.command {
                command if READS.contains(&command) => Completion::COPY_TO_HOST,
                command if WRITES.contains(&command) => Completion::COPY_TO_DEVICE,
                command if FILLS.contains(&command) => Completion::FILL,
                _ => Completion::COPY_ON_DEVICE,
            }
        }
        _ => return None,
    };
    let source = if what == Completion::KERNEL {
        Source::Kernel
    } else {
        Source::Copy
    };
    // A command that failed has no times.
    (is_on(source) && activity.begin_ns != 0).then(|| {
        let reported = [activity.begin_ns, activity.end_ns];
        let [begin_ns, end_ns] = in_boottime(match (activity.operation, activity.command) {
            (COPY, _) => stamps::of_copy(reported),
            (_, TASK) => replays::of_kernel(activity.correlation, reported),
            _ => reported,
        });
        let (correlation, queue) = (activity.correlation, activity.queue as u32);
        Completion {
            correlation,
            begin_ns,
            end_ns,
            agent,
            queue,
            what,
            bytes,
            kernel,
        }
    })
}

/// What a kernel of this name does, as one of `Completion`'s constants. `None` for those of HIP's
/// own that neither copy nor fill.
pub fn work_of_kernel(name: &[u8]) -> Option<u64> {
    match name.strip_prefix(b"__amd_rocclr_") {
        None => Some(Completion::KERNEL),
        Some(name) if name.starts_with(b"copy") => Some(Completion::COPY_ON_DEVICE),
        Some(name) if name.starts_with(b"fill") => Some(Completion::FILL),
        Some(_) => None,
    }
}

/// What the CPU did for the GPU is timed in `CLOCK_MONOTONIC`, which lags by any time suspended.
fn in_boottime(span: Span) -> Span {
    if span[1] >= ATTACHED_NS.load(Relaxed) {
        return span;
    }
    let monotonic = clock::now_ns(ClockId::Monotonic);
    let lag = clock::now_ns(ClockId::Boottime).saturating_sub(monotonic);
    span.map(|ns| ns + lag)
}
