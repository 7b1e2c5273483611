//! The driver's moves of managed memory. Each of three ranges of versions reports them its own way.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use rocsys_platform::Agent;
use zerocopy::FromBytes;

use crate::{
    record::Completion,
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

/// The operation of a whole move before 0.6, and of its start in 0.6.
const MIGRATE: u32 = 1;
const MIGRATE_END: u32 = 2;
/// Stands for the queue of an agent's moves.
const QUEUE: u64 = u64::MAX - 1;
const MAX_STARTED: usize = 1 << 12;

/// With one time or two, and agents as KFD nodes or as handles.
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

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    let kind = match sdk.version.0 {
        0 => c"PAGE_MIGRATION",
        _ => c"KFD_PAGE_MIGRATE",
    };
    let context = sdk.context()?;
    sdk.trace(context, kind, client::flushed_buffer(context, on_records)?)?;
    sdk.start(context)
}

fn on_records(records: &[&Record]) {
    // The driver may report before ROCr has started, and during a pause.
    if agents::are_all_known() && session::is_recording() {
        // SAFETY: the buffer gets only this kind.
        let moves = records
            .iter()
            .filter_map(|one| unsafe { read(one.payload) });
        for completion in moves.filter_map(completion) {
            Recorder::current().write_body(&completion);
        }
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
    // SAFETY: as the caller promises, and each layout is that of its versions.
    unsafe {
        if sdk().version >= Version(1, 0, 0) {
            let report @ Report::<2, u64> { ns, .. } = payload.read();
            Some(of(report, ns, by_handle))
        } else if sdk().version >= Version(0, 6, 0) {
            let report = payload.read();
            pair(&report).map(|ns| of(report, ns, by_handle))
        } else {
            let report @ Report::<2, u32> { ns, operation, .. } = payload.read();
            (operation == MIGRATE).then(|| of(report, ns, agents::of_kfd_node))
        }
    }
}

/// The times of the move that this report ends.
fn pair(report: &Report<1, u64>) -> Option<[u64; 2]> {
    static STARTED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    let ([address, _], [ns]) = (report.addresses, report.ns);
    if report.operation == MIGRATE {
        if started.len() >= MAX_STARTED {
            started.pop_first();
        }
        started.insert(address, ns);
    }
    (report.operation == MIGRATE_END).then(|| Some([started.remove(&address)?, ns]))?
}

fn completion(
    Move {
        ns,
        addresses,
        ends,
    }: Move,
) -> Option<Completion> {
    // The driver names no agent for system memory.
    let host = agents::all().iter().find(|agent| agent.cpu().is_some());
    let ends = [ends[0].or(host)?, ends[1].or(host)?];
    let agent = work::copier(ends, None).number;
    Some(Completion {
        begin_ns: ns[0],
        end_ns: ns[1],
        agent,
        queue: work::queue_number(agent, QUEUE),
        what: work::direction(ends),
        bytes: addresses[1].saturating_sub(addresses[0]),
        ..Completion::default()
    })
}
