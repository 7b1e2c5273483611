//! Kernels and copies, from the SDK's callbacks when they are submitted and from its buffer when
//! they have finished.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    ffi::{CStr, c_char, c_int},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

use rocsys_platform::Agent;
use rocsys_settings::Source;
use rustc_hash::{FxBuildHasher, FxHashMap};
use zerocopy::FromBytes;

use super::{
    client::{self, sdk},
    sdk::{Context, Event, Record, Sdk, call},
    tickets::{self, Shape, Ticket},
};
use crate::{
    os::shielded,
    record::{Completion, CopyLaunch, CopyWork, Kernel, KernelLaunch, KernelWork, Launch},
    session::{self, Recorder},
    sources::{hip, hsa, is_on, kernels},
};

const KERNEL_DISPATCH: &CStr = c"KERNEL_DISPATCH";
const ENQUEUE: u32 = 1;
const KERNEL_SYMBOL: u32 = 2;
const REQUEST_FOR_COPY: u32 = 10;
const REQUEST_FOR_DISPATCH: u32 = 11;
/// Stands for the queue of an agent's copies.
const COPIES: u64 = u64::MAX;

#[derive(FromBytes)]
#[repr(C)]
struct KernelSymbol {
    size: u64,
    kernel_id: u64,
    code_object: u64,
    name: usize,
    object: u64,
}

#[derive(FromBytes)]
#[repr(C)]
struct Dispatch {
    size: u64,
    agent: u64,
    queue: u64,
    kernel_id: u64,
    id: u64,
    scratch: u32,
    lds: u32,
    workgroup: [u32; 3],
    grid: [u32; 3],
}

#[derive(FromBytes)]
#[repr(C)]
struct Transfer {
    destination: u64,
    source: u64,
    bytes: u64,
}

/// What the callback gets.
#[derive(FromBytes)]
#[repr(C)]
struct Submitted {
    size_and_times: [u64; 3],
    work: Dispatch,
}

/// What the buffer gets.
#[derive(FromBytes)]
#[repr(C)]
struct Finished<T> {
    size_and_kind: [u64; 2],
    internal_id: u64,
    ticket: u64,
    thread: u64,
    begin_ns: u64,
    end_ns: u64,
    work: T,
}

#[derive(Clone, Copy)]
struct Loaded {
    object: u64,
    /// One of `Completion`'s constants; `None` for HIP's housekeeping.
    what: Option<u64>,
    /// Known from its first dispatch on, because it may be unloaded before its record comes.
    kernel: Option<Kernel>,
}

struct Known {
    /// By the SDK's id.
    kernels: FxHashMap<u64, Loaded>,
    /// The numbers of queues, by agent and handle.
    queues: BTreeMap<(u32, u64), u32>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known {
    kernels: HashMap::with_hasher(FxBuildHasher),
    queues: BTreeMap::new(),
});
static DISPATCH_KIND: OnceLock<u32> = OnceLock::new();

thread_local! {
    /// For the kernel that is being submitted. Each context asks for it, before any callback.
    static REQUESTED: Cell<Option<(Ticket, Option<Launch>)>> = const { Cell::new(None) };
}

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A GPU's queues are numbered as they are first used.
pub fn queue_number(agent: u32, handle: u64) -> u32 {
    let queues = &mut known().queues;
    let next = queues.range((agent, 0)..=(agent, u64::MAX)).count() as u32;
    *queues.entry((agent, handle)).or_insert(next)
}

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    if !(is_on(Source::Kernel) || is_on(Source::Copy)) {
        return Ok(());
    }
    let context = sdk.context()?;
    let buffer = client::flushed_buffer(context, on_records)?;
    give_tickets(context)?;
    sdk.listen(context, c"CODE_OBJECT", &[KERNEL_SYMBOL], on_symbol)?;
    // HIP copies and fills with kernels too.
    sdk.listen(context, KERNEL_DISPATCH, &[ENQUEUE], on_dispatch)?;
    let kind = sdk.trace(context, KERNEL_DISPATCH, buffer)?;
    DISPATCH_KIND.get_or_init(|| kind);
    if is_on(Source::Copy) {
        sdk.trace(context, c"MEMORY_COPY", buffer)?;
    }
    sdk.start(context)
}

/// Makes a [`Ticket`] the external correlation id of each dispatch and copy that the context sees.
/// It relies on source `kernel` or `copy`.
pub fn give_tickets(context: Context) -> Result<(), String> {
    type Request = extern "C" fn(u64, u64, u32, u32, u64, &mut u64) -> c_int;
    extern "C" fn request(_: u64, _: u64, kind: u32, _: u32, _: u64, id: &mut u64) -> c_int {
        let issued = shielded(|| match kind {
            REQUEST_FOR_COPY => tickets::current(),
            _ => {
                let issued = REQUESTED.get().unwrap_or_else(issue);
                REQUESTED.set(Some(issued));
                issued.0
            }
        });
        *id = issued.unwrap_or_default().0;
        0
    }
    let kinds = [REQUEST_FOR_DISPATCH, REQUEST_FOR_COPY];
    let function = c"rocprofiler_configure_external_correlation_id_request_service";
    // SAFETY: it takes a list of kinds, and a callback with its data.
    unsafe {
        call!(
            sdk(),
            function,
            context,
            kinds.as_ptr(),
            kinds.len(),
            request as Request,
            0_usize
        )
    }
}

/// A kernel that no HIP call asked for comes with a launch of its own.
fn issue() -> (Ticket, Option<Launch>) {
    let of_hip = hsa::next_ticket();
    if of_hip.correlation().is_some() || !(session::is_recording() && is_on(Source::Kernel)) {
        return (of_hip.for_a_part(), None);
    }
    let launch = hsa::launch(hsa::PACKET, 0, 0);
    (Ticket::new(launch.correlation, Shape::Kernel), Some(launch))
}

/// Whether a copy that this thread gives to ROCr now needs a launch of its own.
pub fn wants_own_copy() -> bool {
    tickets::current().correlation().is_none() && session::is_recording() && is_on(Source::Copy)
}

/// Runs one of ROCr's functions that copy. `describe` gives the handle of the agent that does it.
pub fn submit_copy(
    function: &str,
    describe: impl FnOnce() -> Option<(u64, CopyWork)>,
    submit: impl FnOnce() -> i32,
) -> i32 {
    if !is_on(Source::Copy) {
        return submit();
    }
    let submit = || {
        let ticket = shielded(|| tickets::current().for_a_part());
        let status = submit();
        // The SDK reports nothing of a copy that ROCr refuses. HIP then does it with a kernel.
        if status != 0 {
            shielded(|| ticket.map(|ticket| ticket.report(None)));
        }
        status
    };
    let record = || {
        let (agent, work) = describe().filter(|(_, work)| work.bytes > 0)?;
        let agent = hsa::agent_of(agent)?.number;
        let launch = hsa::launch(function, agent, queue_number(agent, COPIES));
        Recorder::current().write_body(&CopyLaunch { launch, work });
        Some(launch)
    };
    match wants_own_copy().then(|| shielded(record)?).flatten() {
        Some(launch) => {
            Ticket::new(launch.correlation, Shape::Copy).during(|| launch.agent, submit)
        }
        None => submit(),
    }
}

fn on_symbol(event: &Event) {
    // SAFETY: that is this operation's payload.
    let symbol: KernelSymbol = unsafe { event.payload.read() };
    let kernels = &mut known().kernels;
    if event.is_start() && symbol.name != 0 {
        // SAFETY: the name is a C string.
        let name = unsafe { CStr::from_ptr(symbol.name as *const c_char) };
        let loaded = Loaded {
            object: symbol.object,
            what: hip::work_of_kernel(name.to_bytes()),
            kernel: None,
        };
        kernels.insert(symbol.kernel_id, loaded);
    } else if (kernels.get(&symbol.kernel_id)).is_some_and(|loaded| loaded.kernel.is_none()) {
        kernels.remove(&symbol.kernel_id);
    }
}

/// What the kernel does, and which it is.
fn identify(kernel_id: u64) -> (Option<u64>, Kernel) {
    let mut known = known();
    let Some(loaded) = known.kernels.get_mut(&kernel_id) else {
        return (Some(Completion::KERNEL), Kernel::default());
    };
    let is_shown = loaded.what == Some(Completion::KERNEL) && is_on(Source::Kernel);
    let describe = || is_shown.then(|| kernels::lock().launched(loaded.object))?;
    let kernel = loaded.kernel.or_else(describe).unwrap_or_default();
    loaded.kernel = Some(kernel);
    (loaded.what, kernel)
}

fn on_dispatch(event: &Event) {
    if !event.is_start() {
        return;
    }
    let launch = REQUESTED.take().and_then(|(_, launch)| launch);
    // SAFETY: that is this kind's payload.
    let dispatch = unsafe { event.payload.read::<Submitted>() }.work;
    let (what, kernel) = identify(dispatch.kernel_id);
    if let Some(launch) = launch.filter(|_| what == Some(Completion::KERNEL))
        && let Some(agent) = sdk().agent(dispatch.agent)
    {
        let handle = known()
            .kernels
            .get(&dispatch.kernel_id)
            .map(|one| one.object);
        let work = KernelWork {
            handle: handle.unwrap_or(0),
            grid: dispatch.grid,
            workgroup: dispatch.workgroup,
            dynamic_lds: dispatch.lds.saturating_sub(kernel.lds).into(),
        };
        let launch = Launch {
            agent: agent.number,
            stream: queue_number(agent.number, dispatch.queue).into(),
            ..launch
        };
        Recorder::current().write_body(&KernelLaunch { launch, work });
    }
}

/// The agent that a copy is drawn under: a GPU among its ends, and the `preferred` one if it can.
pub fn copier(ends: [&'static Agent; 2], preferred: Option<u32>) -> &'static Agent {
    let rank = |end: &&Agent| (Some(end.number) != preferred, end.gpu().is_none());
    ends.into_iter().min_by_key(rank).unwrap_or(ends[0])
}

/// One of `Completion`'s constants.
fn direction(ends: [&Agent; 2]) -> u64 {
    match ends.map(|end| end.gpu().is_some()) {
        [false, true] => Completion::COPY_TO_DEVICE,
        [true, false] => Completion::COPY_TO_HOST,
        _ => Completion::COPY_ON_DEVICE,
    }
}

fn on_records(records: &[&Record]) {
    // SAFETY: the buffer gets these two kinds, whose records start alike.
    let finished = records.iter().map(|record| unsafe {
        let common: Finished<()> = record.payload.read();
        let ticket = Ticket(common.ticket);
        let part = ticket.correlation().and_then(|correlation| {
            let work = match Some(&record.kind) == DISPATCH_KIND.get() {
                true => of_dispatch(record.payload.read::<Finished<_>>().work),
                false => of_copy(record.payload.read::<Finished<_>>().work, ticket),
            };
            Some(Completion {
                correlation,
                begin_ns: common.begin_ns,
                end_ns: common.end_ns,
                ..work?
            })
        });
        (ticket, part.filter(|part| is_shown(part, ticket.shape())))
    });
    let mut finished: Vec<_> = finished.collect();
    finished.sort_by_key(|(_, part)| part.map(|part| part.begin_ns));
    for (ticket, part) in finished {
        ticket.report(part);
    }
}

fn is_shown(part: &Completion, shape: Shape) -> bool {
    match part.what {
        Completion::KERNEL => shape != Shape::Copy && is_on(Source::Kernel),
        _ => shape != Shape::Kernel && is_on(Source::Copy),
    }
}

fn of_dispatch(dispatch: Dispatch) -> Option<Completion> {
    let (what, kernel) = identify(dispatch.kernel_id);
    let agent = sdk().agent(dispatch.agent)?.number;
    Some(Completion {
        what: what?,
        agent,
        queue: queue_number(agent, dispatch.queue),
        kernel,
        ..Completion::default()
    })
}

fn of_copy(transfer: Transfer, ticket: Ticket) -> Option<Completion> {
    let ends = [
        sdk().agent(transfer.source)?,
        sdk().agent(transfer.destination)?,
    ];
    let agent = copier(ends, ticket.agent()).number;
    Some(Completion {
        what: direction(ends),
        agent,
        queue: queue_number(agent, COPIES),
        bytes: transfer.bytes,
        ..Completion::default()
    })
}
