//! ROCTx ranges that start and stop by id. They may cross each other and threads, so they lie on
//! lanes under the process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    canvas::{Canvas, Track},
    catalog::Catalog,
    gpu::{Enclosing, ProjectionId, Projections},
    lanes::Lanes,
    sequence::Label,
};

/// Ranges started while this many are open are counted as lost.
const MAX_OPEN: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Range {
    since_ns: u64,
    lane: u16,
    text: String,
    projection: Option<ProjectionId>,
    /// The thread that started it, whose launches it covers.
    tid: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ranges {
    open: BTreeMap<u64, Range>,
    lanes: Lanes,
}

impl Range {
    fn begin(&self, canvas: &mut Canvas, catalog: &Catalog, continued: bool) {
        let track = canvas.track(catalog, Track::Ranges(self.lane));
        let (category, label) = (
            &canvas.words.categories.marker_api,
            Label::Inline(&self.text),
        );
        let mut event = canvas.sequence.begin(track, self.since_ns, category, label);
        if continued {
            event.flag(&canvas.words.keys.continued, true);
        }
    }
}

impl Ranges {
    pub fn start(
        &mut self,
        canvas: &mut Canvas,
        catalog: &Catalog,
        id: u64,
        tid: u32,
        ns: u64,
        text: String,
    ) {
        if self.open.len() >= MAX_OPEN {
            canvas.sequence.output.count_lost();
            return;
        }
        let range = Range {
            since_ns: ns,
            lane: self.lanes.take(0, ns, Lanes::OPEN),
            text,
            projection: None,
            tid,
        };
        canvas.sequence.tally();
        range.begin(canvas, catalog, false);
        self.open.insert(id, range);
    }

    pub fn stop(
        &mut self,
        canvas: &mut Canvas,
        catalog: &Catalog,
        projections: &mut Projections,
        id: u64,
        ns: u64,
    ) {
        if let Some(range) = self.open.remove(&id) {
            let ns = ns.max(range.since_ns);
            let track = canvas.track(catalog, Track::Ranges(range.lane));
            canvas.sequence.end(track, ns);
            self.lanes.set_end(range.lane, ns);
            projections.close(range.projection);
        }
    }

    /// The projections of the ranges that a thread has started.
    pub fn project(&mut self, tid: u32, projections: &mut Projections, into: &mut Enclosing) {
        for Range {
            projection, text, ..
        } in self.open.values_mut().filter(|r| r.tid == tid)
        {
            into.push(*projection.get_or_insert_with(|| projections.open(text, into.len())));
        }
    }

    pub fn begin_again(&self, canvas: &mut Canvas, catalog: &Catalog) {
        for range in self.open.values() {
            range.begin(canvas, catalog, true);
            canvas.sequence.settle();
        }
    }
}
