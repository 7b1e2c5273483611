//! One pass over all rings, in the order that their records need.

use super::aside;
use crate::{
    os::clock::{self, Moment},
    record::Record,
    ring::Consumer,
    timeline::{Damaged, Timeline},
};

/// The ring that all threads share for definitions.
const ORDERED: usize = 0;

/// Feeds the timeline every record up to `horizon`, or all there are. Tells how full the fullest
/// ring was, and leaves the consumers where they stopped.
///
/// The horizon must have been read before the list of rings was. Then whatever a record up to the
/// horizon builds on, in whichever ring, is in this pass or an earlier one.
pub fn pass(
    timeline: &mut Timeline,
    rings: &mut [Consumer],
    horizon: Option<Moment>,
) -> Result<f64, Damaged> {
    let mut fullest: f64 = 0.;
    let mut busy = Vec::new();
    for (index, ring) in rings.iter_mut().enumerate() {
        let unread = ring.look();
        fullest = fullest.max(unread as f64 / ring.memory().words() as f64);
        if unread > 0 && index != ORDERED {
            busy.push(index);
        }
    }
    // A tick from the future, as after a reset of the TSC, must not hold up its ring for ever.
    let (horizon, present) = match horizon {
        Some(horizon) => {
            timeline.start_pass(horizon);
            (horizon.tick, clock::tick())
        }
        None => (u64::MAX, u64::MAX),
    };

    let revision = timeline.saved().0.revision;
    loop {
        let next = rings
            .get_mut(ORDERED)
            .and_then(|ring| Record::parse(ring.unread()));
        let next = next
            .map(|record| record.tick)
            .filter(|&tick| tick <= horizon || tick > present);
        let until = next.unwrap_or(horizon).min(horizon);
        let must_wait = |tick| until < tick && tick <= present;
        for &index in &busy {
            take_all(timeline, index, &mut rings[index], must_wait, revision)?;
        }
        if let Some(ordered) = rings.get_mut(ORDERED) {
            take_all(timeline, ORDERED, ordered, must_wait, revision)?;
        }
        if next.is_none() {
            timeline.end_pass();
            return Ok(fullest);
        }
    }
}

fn take_all(
    timeline: &mut Timeline,
    index: usize,
    ring: &mut Consumer,
    must_wait: impl Fn(u64) -> bool + Copy,
    first_revision: u64,
) -> Result<(), Damaged> {
    loop {
        match timeline.take(index, ring.unread(), must_wait)? {
            0 => return Ok(()),
            words => ring.advance(words),
        }
        if timeline.output().wants_epoch() {
            timeline.break_epoch().note_epoch_broken();
        }
        // An opening would take for itself the `Trace start` that a changed catalog is owed.
        if timeline.saved().0.revision == first_revision {
            aside::start_segment_if_due(timeline);
        }
    }
}
