//! The scratch memory that ROCr gives to queues, as a counter under each GPU.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use zerocopy::FromBytes;

use crate::{
    record::{Definition, Gauge, Kind},
    session::{self, Recorder},
    sources::{
        new_gauge_id,
        rocprofiler::{
            client,
            sdk::{Event, Sdk},
        },
    },
};

const ALLOCATE: u32 = 1;
/// A queue has a second allocation with this flag.
const ALTERNATE: u32 = 2;

#[derive(FromBytes)]
#[repr(C)]
struct Change {
    size: u64,
    agent: u64,
    queue: u64,
    flags: u32,
    kind: u32,
    dispatch: u64,
    /// Only at the end of an allocation.
    bytes: u64,
}

struct Usage {
    gauge: u32,
    /// By queue and flag.
    bytes: BTreeMap<(u64, u32), u64>,
}

/// By agent.
static USAGE: Mutex<BTreeMap<u32, Usage>> = Mutex::new(BTreeMap::new());

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    let context = sdk.context()?;
    // The buffered records have no size before 1.1.
    sdk.listen(context, c"SCRATCH_MEMORY", &[], on_change)?;
    sdk.start(context)
}

fn on_change(event: &Event) {
    // SAFETY: that is this kind's payload.
    let change: Change = unsafe { event.payload.read() };
    let agent = client::sdk().agent(change.agent);
    let Some(agent) = agent.filter(|_| !event.is_start() && session::is_live()) else {
        return;
    };
    let mut all = USAGE.lock().unwrap_or_else(PoisonError::into_inner);
    let usage = all
        .entry(agent.number)
        .or_insert_with(|| Usage::new(agent.number));
    let key = (change.queue, change.flags & ALTERNATE);
    match event.operation {
        ALLOCATE => usage.bytes.insert(key, change.bytes),
        _ => usage.bytes.remove(&key),
    };
    let total = usage.bytes.values().sum::<u64>() as f64;
    Recorder::current().write_words(Kind::Gauge, usage.gauge, &[total.to_bits()]);
}

impl Usage {
    fn new(agent: u32) -> Self {
        let id = new_gauge_id();
        let gauge = Gauge {
            agent: Some(agent),
            name: "Scratch memory".into(),
            unit: "bytes".into(),
            description: "What this process's queues hold for their kernels' stacks and spills"
                .into(),
        };
        session::define(&Definition::Gauge(id, gauge));
        Self {
            gauge: id,
            bytes: BTreeMap::new(),
        }
    }
}
