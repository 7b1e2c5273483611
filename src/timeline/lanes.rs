//! Slices that overlap cannot share a track, so a row has lanes.

use serde::{Deserialize, Serialize};

/// The time until which each lane is taken.
#[derive(Default, Serialize, Deserialize)]
pub struct Lanes(Vec<u64>);

impl Lanes {
    /// The end of a slice whose end is not known yet.
    pub const OPEN: u64 = u64::MAX;

    /// The first lane, from `lowest` on, that is free at `begin`.
    pub fn first_free(&self, lowest: u16, begin: u64) -> u16 {
        let lane = (lowest..u16::MAX).find(|&lane| self.end_of(lane) <= begin);
        lane.unwrap_or(u16::MAX)
    }

    pub fn take(&mut self, lowest: u16, begin: u64, end: u64) -> u16 {
        let lane = self.first_free(lowest, begin);
        self.set_end(lane, end);
        lane
    }

    pub fn end_of(&self, lane: u16) -> u64 {
        self.0.get(usize::from(lane)).copied().unwrap_or(0)
    }

    pub fn set_end(&mut self, lane: u16, end: u64) {
        let lane = usize::from(lane);
        if lane >= self.0.len() {
            self.0.resize(lane + 1, 0);
        }
        self.0[lane] = end;
    }

    pub fn last_end(&self) -> u64 {
        self.0.iter().copied().max().unwrap_or(0)
    }
}
