//! Joins what was measured of a dispatch with its start, by which the timeline finds its slice.
//! The two come on different threads, in either order.

use std::{collections::BTreeMap, sync::Mutex};

use super::{
    kernels::{self, COMPLETE, TimedDispatch},
    lock,
};
use crate::{
    record::{Kind, Measurement},
    session::{self, Recorder},
    sources::rocprofiler::{
        client::sdk,
        sdk::{Context, Event, Sdk},
    },
};

/// With more dispatches under way, the oldest is given up on.
const MAX_WAITING: usize = 1 << 16;

#[derive(Default)]
struct Halves {
    /// A start and an agent.
    run: Option<[u64; 2]>,
    measurement: Option<Measurement>,
}

/// By the SDK's id of the dispatch.
static WAITING: Mutex<BTreeMap<u64, Halves>> = Mutex::new(BTreeMap::new());

pub fn follow(sdk: &Sdk, context: Context) -> Result<(), String> {
    kernels::follow(sdk, context)?;
    sdk.listen(context, c"KERNEL_DISPATCH", &[COMPLETE], on_complete)
}

pub fn expect(dispatch: u64) {
    let mut waiting = lock(&WAITING);
    if waiting.len() >= MAX_WAITING {
        waiting.pop_first();
    }
    waiting.insert(dispatch, Halves::default());
}

pub fn deliver(dispatch: u64, measurement: Measurement) {
    join(dispatch, |halves| halves.measurement = Some(measurement));
}

/// The SDK calls this before it buffers the dispatch's own record.
fn on_complete(event: &Event) {
    // SAFETY: that is this kind's payload.
    let timed: TimedDispatch = unsafe { event.payload.read() };
    if let Some(agent) = sdk().agent(timed.dispatch.agent) {
        let run = [timed.begin_ns, agent.number.into()];
        join(timed.dispatch.id, |halves| halves.run = Some(run));
    }
}

fn join(dispatch: u64, add: impl FnOnce(&mut Halves)) {
    let mut waiting = lock(&WAITING);
    let Some(halves) = waiting.get_mut(&dispatch).filter(|_| session::is_live()) else {
        return;
    };
    add(halves);
    match (&halves.run, &halves.measurement) {
        (None, _) => {}
        (Some(run), None) => Recorder::current().write_words(Kind::Measuring, 0, run),
        (Some(run), Some(measurement)) => {
            Recorder::current().write_text(Kind::Measured, run, &measurement.encode());
            waiting.remove(&dispatch);
        }
    }
}
