//! The kernels that the SDK knows, and which of them the user chose.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char},
    process,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use rocsys_platform::names::short_kernel_name;
use zerocopy::FromBytes;

use super::{lock, settings};
use crate::{
    os::{notice, shielded},
    record::Completion,
    session,
    sources::{
        hip,
        rocprofiler::sdk::{Context, Event, Sdk},
    },
};

const KERNEL_SYMBOL: u32 = 2;
pub const ENQUEUE: u32 = 1;
pub const COMPLETE: u32 = 2;

#[derive(FromBytes)]
#[repr(C)]
struct Symbol {
    size: u64,
    id: u64,
    code_object: u64,
    name: usize,
}

#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Dispatch {
    size: u64,
    pub agent: u64,
    queue: u64,
    pub kernel: u64,
    pub id: u64,
}

/// The payload of `ENQUEUE`, and with its times of `COMPLETE`.
#[derive(FromBytes)]
#[repr(C)]
pub struct TimedDispatch {
    size: u64,
    pub begin_ns: u64,
    end_ns: u64,
    pub dispatch: Dispatch,
}

#[derive(Clone)]
pub struct Kernel {
    pub symbol: Arc<str>,
    pub code_object: u64,
    /// Decided at its first dispatch, since most kernels of a library never run.
    is_chosen: Option<bool>,
}

static KERNELS: Mutex<BTreeMap<u64, Kernel>> = Mutex::new(BTreeMap::new());
/// The process in which the filter has turned a kernel down, or 0.
static DECLINED_IN: AtomicU32 = AtomicU32::new(0);
static HAS_CHOSEN: AtomicBool = AtomicBool::new(false);

pub fn follow(sdk: &Sdk, context: Context) -> Result<(), String> {
    extern "C" fn at_exit() {
        if DECLINED_IN.load(Relaxed) == process::id() && !HAS_CHOSEN.load(Relaxed) {
            shielded(|| notice::say("kernel_filter matched none of the kernels that ran"));
        }
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    sdk.listen(context, c"CODE_OBJECT", &[KERNEL_SYMBOL], on_symbol)
}

fn on_symbol(event: &Event) {
    // SAFETY: that is this operation's payload.
    let symbol: Symbol = unsafe { event.payload.read() };
    if !event.is_start() || symbol.name == 0 {
        lock(&KERNELS).remove(&symbol.id);
        return;
    }
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(symbol.name as *const c_char) };
    // HIP's copies and fills are kernels too.
    if hip::work_of_kernel(name.to_bytes()) == Some(Completion::KERNEL) {
        let name = name.to_string_lossy();
        let kernel = Kernel {
            symbol: name.strip_suffix(".kd").unwrap_or(&name).into(),
            code_object: symbol.code_object,
            is_chosen: None,
        };
        lock(&KERNELS).insert(symbol.id, kernel);
    }
}

/// The kernel that this thread is dispatching, if it is to be measured.
pub fn chosen(id: u64) -> Option<Kernel> {
    let mut kernels = session::is_recording().then(|| lock(&KERNELS))?;
    let kernel = kernels.get_mut(&id)?;
    let is_chosen = *kernel.is_chosen.get_or_insert_with(|| {
        let name = short_kernel_name(&kernel.symbol);
        let is_taken = settings().kernel_filter.takes(&name, &kernel.symbol);
        match is_taken {
            true => HAS_CHOSEN.store(true, Relaxed),
            false => DECLINED_IN.store(process::id(), Relaxed),
        }
        is_taken
    });
    is_chosen.then(|| kernel.clone())
}
