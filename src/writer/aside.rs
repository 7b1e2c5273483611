//! Has the timeline draw for one destination alone.

use std::mem;

use rustix::time::ClockId;

use super::Error;
use crate::{
    os::clock,
    output::{Bookmark, Chunk, Output},
    timeline::{Ending, Timeline, Totals},
};

/// What a destination that joins now needs first: `Trace start`, and the slices that are open.
pub fn opening(timeline: &mut Timeline) -> Vec<Chunk> {
    let capturing = Output::capturing(timeline.output().bookmark().blank());
    let output = mem::replace(timeline.break_epoch(), capturing);
    timeline.open_piece();
    mem::replace(timeline.break_epoch(), output).into_captured()
}

pub fn start_segment_if_due(timeline: &mut Timeline) {
    let Some(kept) = &timeline.output().bookmark().kept else {
        return;
    };
    let now_ns = clock::now_ns(ClockId::Boottime);
    if kept.segment_is_full(now_ns) && timeline.output().failure().is_none() {
        let opening = opening(timeline);
        timeline.break_epoch().start_segment(now_ns, &opening);
    }
}

/// Ends a trace in `output`, from a copy of the timeline, which itself goes on. Only between two
/// passes.
pub fn finish(
    timeline: &mut Timeline,
    output: Output,
    ending: Ending,
    dropped: u64,
) -> Result<(Output, Totals), Error> {
    timeline.break_epoch();
    let saved = rmp_serde::to_vec(&timeline.saved()).map_err(|_| Error::Failed)?;
    let (catalog, state) = rmp_serde::from_slice(&saved).map_err(|_| Error::Failed)?;
    let mut copy = Timeline::new(catalog, state, output);
    let totals = copy.finish(ending, dropped);
    Ok((into_output(&mut copy), totals))
}

/// Leaves the timeline with nowhere to write.
pub fn into_output(timeline: &mut Timeline) -> Output {
    mem::replace(
        timeline.break_epoch(),
        Output::discarding(Bookmark::default()),
    )
}
