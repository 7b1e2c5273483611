//! The tracer's life as a client of the SDK, and the flushing of its buffers.

use std::{
    ffi::{c_char, c_int},
    sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError},
    time::Duration,
};

use super::{
    sdk::{Buffer, Context, Record, Sdk, Status, call},
    services, tickets, work,
};
use crate::{os::shielded, sources::collector};

const FLUSH_PERIOD: Duration = Duration::from_millis(20);

static SDK: OnceLock<Sdk> = OnceLock::new();
/// How the initialiser fared, if the SDK has run it.
static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
/// Locked during a flush, and emptied before the SDK frees them.
static BUFFERS: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());

#[repr(C)]
struct Configuration {
    size: usize,
    initialise: extern "C" fn() -> c_int,
    finalise: extern "C" fn(),
    data: usize,
}

/// The SDK, for its callbacks.
pub fn sdk() -> &'static Sdk {
    SDK.get().expect("only an SDK that was joined calls back")
}

/// Starts the SDK, with the tracer among its clients.
pub fn join(found: Sdk) -> Result<&'static Sdk, String> {
    type Configure =
        unsafe extern "C" fn(u32, usize, u32, *mut *const c_char) -> *const Configuration;
    let sdk = SDK.get_or_init(|| found);
    // SAFETY: it takes a `rocprofiler_configure`.
    unsafe { call!(sdk, c"rocprofiler_force_configure", configure as Configure) }
        .map_err(|cause| format!("another tool has started rocprofiler-sdk ({cause})"))?;
    let outcome = OUTCOME.get().cloned();
    outcome.ok_or("rocprofiler-sdk did not initialise the tracer")??;
    Ok(sdk)
}

unsafe extern "C" fn configure(
    _: u32,
    _: usize,
    _: u32,
    id: *mut *const c_char,
) -> *const Configuration {
    static CONFIGURATION: Configuration = Configuration {
        size: size_of::<Configuration>(),
        initialise,
        finalise,
        data: 0,
    };
    // SAFETY: a client's id starts with its name, behind a size from 1.0 on.
    unsafe { *id.add(usize::from(sdk().version.0 > 0)) = c"rocsys-perfetto".as_ptr() };
    &CONFIGURATION
}

extern "C" fn initialise() -> c_int {
    let set_up = || work::configure(sdk()).map(|()| services::configure(sdk()));
    let outcome = OUTCOME.get_or_init(|| shielded(set_up).ok_or("the tracer failed")?);
    -c_int::from(outcome.is_err())
}

/// The SDK calls this at exit, once the GPUs have finished. A forked child has only a copy of the
/// buffers.
extern "C" fn finalise() {
    if collector::is_in_this_process() {
        shielded(|| {
            let mut buffers = buffers();
            empty(&buffers);
            buffers.clear();
            tickets::release_all();
        });
    }
}

fn buffers() -> MutexGuard<'static, Vec<Buffer>> {
    BUFFERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A buffer that is flushed on a timer, at exit and before an `exec`.
pub fn flushed_buffer(context: Context, take: fn(&[&Record])) -> Result<Buffer, String> {
    sdk()
        .buffer(context, take)
        .inspect(|&buffer| buffers().push(buffer))
}

fn empty(buffers: &[Buffer]) {
    // A lookup takes the loader's lock.
    static FLUSH: OnceLock<Result<extern "C" fn(Buffer) -> Status, String>> = OnceLock::new();
    // SAFETY: that is the function's type.
    if let Ok(flush) = FLUSH.get_or_init(|| unsafe { sdk().function(c"rocprofiler_flush_buffer") })
    {
        for &buffer in buffers {
            flush(buffer);
        }
    }
}

/// Call this once ROCr is starting.
pub fn start_flushing() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // Without the thread, records still come when a buffer fills and at exit.
        let _ = collector::start("rocsys-flusher", FLUSH_PERIOD, || {
            empty(&buffers());
            true
        });
    });
}
