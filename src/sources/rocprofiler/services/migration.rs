//! The driver's moves of managed memory.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    os::fd::AsRawFd,
    sync::{Mutex, OnceLock, PoisonError},
};

use rocsys_platform::Agent;
use zerocopy::FromBytes;

use crate::{
    record::{Completion, CopyLaunch, CopyWork, Launch, Side},
    session::{self, Recorder},
    sources::{
        agents,
        rocprofiler::{
            client::{self, sdk},
            sdk::{Payload, Record, Sdk, Version},
            work,
        },
    },
};

/// The operation of a whole move, before 0.6.
const MIGRATE: u32 = 1;
/// Stands for the queue of an agent's moves.
const QUEUE: u64 = u64::MAX - 1;
const PAGE_BYTES: u64 = 4096;
/// `AMDKFD_IOC_SMI_EVENTS`.
const OPEN_EVENTS: u32 = 0xc008_4b1f;
const MAX_STARTED: usize = 1 << 12;

static KIND: OnceLock<u32> = OnceLock::new();

/// With one time or two, and agents as the driver's ids or as handles.
#[derive(FromBytes)]
#[repr(C)]
struct Report<const TIMES: usize, End> {
    size: u64,
    kind: u32,
    operation: u32,
    ns: [u64; TIMES],
    pid: u32,
    addresses: [u64; 2],
    ends: [End; 2],
}

struct Move {
    ns: [u64; 2],
    addresses: [u64; 2],
    ends: [Option<&'static Agent>; 2],
}

/// The SDK aborts the process if the driver withholds the events of any GPU, as in a container.
fn driver_reports(sdk: &Sdk) -> bool {
    let Ok(driver) = File::open("/dev/kfd") else {
        return false;
    };
    let mut gpus = sdk.devices().iter().filter(|device| device.gpu_id != 0);
    gpus.all(|gpu| {
        let mut id_and_descriptor = [gpu.gpu_id as i32, -1];
        // SAFETY: the request takes these two, and the descriptor that it makes is ours.
        unsafe {
            libc::ioctl(
                driver.as_raw_fd(),
                OPEN_EVENTS.into(),
                &mut id_and_descriptor,
            ) == 0
                && libc::close(id_and_descriptor[1]) == 0
        }
    })
}

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    // Only with this does a GPU's page fault move a page.
    if env::var_os("HSA_XNACK").is_none_or(|value| value != "1") || !driver_reports(sdk) {
        return Ok(());
    }
    let kind = match sdk.version.0 {
        0 => c"PAGE_MIGRATION",
        // SDK 1.0 reports no whole moves to a client that does not take their events.
        _ => c"KFD_EVENT_PAGE_MIGRATE",
    };
    let context = sdk.context()?;
    let kind = sdk.trace(context, kind, client::flushed_buffer(context, on_records)?)?;
    KIND.get_or_init(|| kind);
    sdk.start(context)
}

fn on_records(records: &[&Record]) {
    // The driver may report before ROCr has started, and during a pause.
    if agents::are_all_known() && session::is_recording() {
        let reports = records.iter().filter(|one| KIND.get() == Some(&one.kind));
        // SAFETY: these are of that kind.
        let moves = reports.filter_map(|one| unsafe { read(one.payload) });
        moves.for_each(record);
    }
}

/// # Safety
/// The payload is a record of page migration.
unsafe fn read(payload: Payload) -> Option<Move> {
    fn of<const TIMES: usize, End>(
        report: Report<TIMES, End>,
        ns: [u64; 2],
        agent: impl Fn(End) -> Option<&'static Agent>,
    ) -> Move {
        Move {
            ns,
            addresses: report.addresses,
            ends: report.ends.map(agent),
        }
    }
    let by_handle = |handle| sdk().agent(handle);
    let by_id = |id: u32| {
        let mut devices = sdk().devices().iter();
        by_handle(devices.find(|device| device.gpu_id == id.into())?.handle)
    };
    // SAFETY: as the caller promises, and each layout is that of its versions.
    unsafe {
        if sdk().version >= Version(0, 6, 0) {
            let report = payload.read();
            pair(&report).map(|ns| of(report, ns, by_handle))
        } else {
            let report @ Report::<2, u32> { ns, operation, .. } = payload.read();
            (operation == MIGRATE).then(|| of(report, ns, by_id))
        }
    }
}

/// The times of the move that this report ends.
fn pair(report: &Report<1, u64>) -> Option<[u64; 2]> {
    static STARTED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    let ([address, _], [ns]) = (report.addresses, report.ns);
    // From 1.0 on, a start's operation tells its cause.
    let (starts, end) = match sdk().version.0 {
        0 => (1..2, 2),
        _ => (0..4, 4),
    };
    if starts.contains(&report.operation) {
        if started.len() >= MAX_STARTED {
            started.pop_first();
        }
        started.insert(address, ns);
    }
    (report.operation == end).then(|| Some([started.remove(&address)?, ns]))?
}

fn record(moved: Move) {
    let [Some(from), Some(to)] = moved.ends else {
        return;
    };
    let side = |end: &Agent| Side {
        address: 0,
        claim: end.gpu().map_or(Side::HOST, |_| end.number.into()),
    };
    // Before 0.6 the second address is the last, and not the one after it.
    let bytes = moved.addresses[1].saturating_sub(moved.addresses[0]);
    let work = CopyWork {
        source: side(from),
        destination: side(to),
        bytes: bytes.next_multiple_of(PAGE_BYTES),
    };
    let (recorder, agent) = (Recorder::current(), work::copier([from, to], None).number);
    let (correlation, queue) = (
        recorder.next_correlation(),
        work::queue_number(agent, QUEUE),
    );
    let launch = Launch {
        correlation,
        stream: queue.into(),
        agent,
        target: Launch::QUEUE,
        ..Launch::default()
    };
    recorder.write_body(&CopyLaunch { launch, work });
    recorder.write_body(&Completion {
        correlation,
        begin_ns: moved.ns[0],
        end_ns: moved.ns[1],
        agent,
        queue,
        what: Completion::MIGRATION,
        ..Completion::default()
    });
}
