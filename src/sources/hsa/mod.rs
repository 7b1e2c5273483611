//! ROCr: its start, which is where the tracer attaches to ROCm, and its table of functions.

mod caller;
mod calls;
mod copies;
mod executables;
mod executing;
mod jobs;
mod memory;
mod packet;
mod queues;
pub mod replays;
mod runtime;
mod signals;
pub mod stamps;
mod submitters;
mod table;
mod tracker;

use std::{ffi::c_void, sync::Once};

use rocsys_rebind::{Hook, Real};

use super::{agents, hip, libraries, rocprofiler};
use crate::{
    os::{notice, shielded},
    record::Definition,
    session,
};
pub use calls::{PACKET, launch};
pub use copies::is_from_the_system;
pub use executables::take_last_loaded;
pub use runtime::agent_of;
use runtime::{SUCCESS, Status};
pub use submitters::next_ticket;
use table::Tables;
use tracker::Share;

static INIT: Real<unsafe extern "C-unwind" fn() -> Status> = Real::new();
// SAFETY: that is the type of `hsa_init`.
static HOOKS: [Hook; 1] = [unsafe { Hook::new(c"hsa_init", &INIT, &[init::<0>, init::<1>]) }];

pub fn install() {
    rocsys_rebind::add(&HOOKS);
    tracker::install();
}

/// HIP calls this before its first call can be traced, whenever and however it was loaded.
unsafe extern "C-unwind" fn init<const COPY: usize>() -> Status {
    // SAFETY: this replacement is running, and the function takes nothing.
    let status = calls::around_init(|| unsafe { INIT.get(COPY)() });
    if session::is_live() {
        shielded(|| match find_gpu(status) {
            Ok(()) => {
                begin();
                hip::attach();
            }
            Err(cause) => {
                static TOLD: Once = Once::new();
                TOLD.call_once(|| {
                    session::tell_refusal(format_args!("no GPU work is traced: {cause}"))
                });
            }
        });
    }
    status
}

fn find_gpu(status: Status) -> Result<(), String> {
    if status == SUCCESS && agents::all().iter().any(|agent| agent.gpu().is_some()) {
        return Ok(());
    }
    let access = rocsys_platform::agents().and_then(|_| rocsys_platform::check_kfd_access());
    Err(access.map_or_else(
        |error| error.to_string(),
        |()| format!("hsa_init failed with {status:#x}"),
    ))
}

/// Starts the session, and tells it what ROCr works with.
fn begin() {
    agents::all();
    let route = match rocprofiler::is_taken() {
        true => "rocprofiler",
        false => "direct",
    };
    session::define(&Definition::Route(route.into()));
    session::define(&agents::definition());
    libraries::announce();
}

/// Lets `share` give ROCr's tables to the SDK, then wraps the functions whose effects the trace
/// needs.
///
/// # Safety
/// `tables` is ROCr's `HsaApiTable`, and ROCr is starting.
pub unsafe fn wrap_after<T>(tables: *mut c_void, share: impl FnOnce() -> T) -> T {
    // SAFETY: as the caller promises.
    let tables = || unsafe { Tables::new(tables) };
    let queue_maker = || tables().address("hsa_queue_create");
    let rocrs_own = queue_maker();
    let result = share();
    let share = match (rocprofiler::is_taken(), queue_maker() == rocrs_own) {
        (true, _) => Share::Nothing,
        (false, true) => Share::All,
        (false, false) => Share::Copies,
    };
    shielded(|| wrap(&mut tables(), share));
    result
}

fn wrap(tables: &mut Tables, share: Share) {
    if find_gpu(SUCCESS).is_err() || runtime::connect(tables).is_none() {
        return;
    }
    if share == Share::Copies {
        notice::say(
            "another tool watches the GPU's queues through rocprofiler-sdk; while it records, only \
             route rocprofiler gets kernels' true times",
        );
    }
    begin();
    memory::wrap(tables);
    executables::wrap(tables);
    tracker::wrap(tables, share);
    // These come last, so that they do not see the tracer's own calls.
    match share {
        Share::Nothing => {
            copies::wrap(tables);
            submitters::wrap(tables);
        }
        _ => stamps::wrap(tables),
    }
    calls::wrap(tables);
}
