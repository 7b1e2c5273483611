//! The lanes of streams and queues, and the graph replays that enclose work on them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::timeline::{
    canvas::{Canvas, Row, Track},
    catalog::Catalog,
    lanes::Lanes,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Rows {
    pub lanes: FxHashMap<Row, Lanes>,
    /// The lanes with a replay's slice open, and the id of its launch. The slice will end with
    /// the last work on the lane.
    replays: FxHashMap<(Row, u16), u64>,
}

impl Rows {
    /// Finds a lane for work, which may be part of the replay launched with that id. Tells
    /// whether that replay has its slice open there already.
    pub fn place(
        &mut self,
        canvas: &mut Canvas,
        catalog: &Catalog,
        row: Row,
        (begin, end): (u64, u64),
        replay: Option<u64>,
    ) -> (u16, bool) {
        let lanes = self.lanes.entry(row).or_default();
        let lane = lanes.first_free(0, begin);
        let free_since = lanes.end_of(lane);
        lanes.set_end(lane, end);
        let before = match replay {
            Some(replay) => self.replays.insert((row, lane), replay),
            None => self.replays.remove(&(row, lane)),
        };
        if before.is_some() && before != replay {
            let track = canvas.track(catalog, Track::Work(row, lane));
            canvas.sequence.end(track, free_since);
        }
        (lane, before.is_some() && before == replay)
    }

    /// Ends a replay's slice on a lane, unless other work has.
    pub fn end_replay(
        &mut self,
        canvas: &mut Canvas,
        catalog: &Catalog,
        replay: u64,
        (row, lane): (Row, u16),
    ) {
        if self.replays.get(&(row, lane)) == Some(&replay) {
            self.replays.remove(&(row, lane));
            let end = self.lanes.get(&row).map_or(0, |lanes| lanes.end_of(lane));
            let track = canvas.track(catalog, Track::Work(row, lane));
            canvas.sequence.end(track, end);
        }
    }

    /// A piece must not leave them open. Those that go on begin another slice.
    pub fn end_all_replays(&mut self, canvas: &mut Canvas, catalog: &Catalog) {
        for (lane, replay) in self.replays.clone() {
            self.end_replay(canvas, catalog, replay, lane);
        }
    }
}
