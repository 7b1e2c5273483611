//! ROCTx ranges as the GPU saw them: on each stream, from the start of the first work that was
//! launched inside a range to the end of the last.

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::timeline::{
    canvas::{Canvas, Row, Track},
    catalog::Catalog,
    lanes::Lanes,
    sequence::Label,
};

pub type ProjectionId = u64;
/// Those around one launch, outermost first.
pub type Enclosing = SmallVec<[ProjectionId; 4]>;

#[derive(Serialize, Deserialize)]
struct Projection {
    text: CompactString,
    depth: u16,
    /// Its launches that are not settled, and one more while the range is open.
    holds: u32,
    spans: SmallVec<[(Row, u64, u64); 1]>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Projections {
    growing: FxHashMap<ProjectionId, Projection>,
    complete: Vec<Projection>,
    last_id: ProjectionId,
    pub(super) lanes: FxHashMap<Row, Lanes>,
}

impl Projections {
    /// A range gets its projection with its first launch.
    pub fn open(&mut self, text: &str, depth: usize) -> ProjectionId {
        self.last_id += 1;
        let projection = Projection {
            text: text.into(),
            depth: depth as u16,
            holds: 1,
            spans: SmallVec::new(),
        };
        self.growing.insert(self.last_id, projection);
        self.last_id
    }

    #[inline(always)]
    pub fn close(&mut self, id: Option<ProjectionId>) {
        if let Some(id) = id {
            self.release(&[id]);
        }
    }

    pub(super) fn hold(&mut self, ids: &[ProjectionId]) {
        self.update(ids, |projection| projection.holds += 1);
    }

    pub(super) fn cover(&mut self, ids: &[ProjectionId], row: Row, (begin, end): (u64, u64)) {
        self.update(ids, |Projection { spans, .. }| {
            match spans.iter_mut().find(|(covered, ..)| *covered == row) {
                Some((_, first, last)) => (*first, *last) = (begin.min(*first), end.max(*last)),
                None => spans.push((row, begin, end)),
            }
        });
    }

    fn update(&mut self, ids: &[ProjectionId], change: impl Fn(&mut Projection)) {
        for id in ids {
            self.growing.get_mut(id).map(&change);
        }
    }

    pub(super) fn release(&mut self, ids: &[ProjectionId]) {
        for id in ids {
            if let Some(projection) = self.growing.get_mut(id) {
                projection.holds = projection.holds.saturating_sub(1);
                if projection.holds == 0 {
                    self.complete.extend(self.growing.remove(id));
                }
            }
        }
    }

    /// Nothing more will come, also for ranges that are still open.
    pub(super) fn complete_all(&mut self) {
        self.complete
            .extend(self.growing.drain().map(|(_, projection)| projection));
    }

    pub(super) fn draw_complete(&mut self, canvas: &mut Canvas, catalog: &Catalog) {
        for projection in self.complete.drain(..) {
            for (row, begin, end) in projection.spans {
                let lane = self
                    .lanes
                    .entry(row)
                    .or_default()
                    .take(projection.depth, begin, end);
                let track = canvas.track(catalog, Track::Projection(row, lane));
                let Canvas {
                    sequence, words, ..
                } = canvas;
                sequence
                    .begin(
                        track,
                        begin,
                        &words.categories.marker_gpu,
                        Label::Inline(&projection.text),
                    )
                    .number(&words.keys.agent, row.agent)
                    .number(words.keys.of_row(row), row.number);
                sequence.end(track, end);
                sequence.settle();
            }
        }
    }
}
