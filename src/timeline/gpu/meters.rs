//! Counters that are sums over intervals of GPU work.
//!
//! Work is reported late and in any order, while a counter needs its total at each moment. So
//! changes wait here until no earlier one can come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::timeline::{
    canvas::{Canvas, Meter, Track},
    catalog::Catalog,
};

/// Of the changes within one such span only the last is drawn.
const RESOLUTION_NS: u64 = 10_000;
/// With more changes waiting, the older ones are drawn whatever may still come.
const MAX_WAITING: usize = 1 << 14;

#[derive(Default, Serialize, Deserialize)]
struct Level {
    value: i64,
    /// The time of the last change that is in the value.
    as_of_ns: u64,
    waiting: Vec<(u64, i64)>,
}

impl Level {
    /// Applies the changes up to `until_ns`, and passes on the values to draw.
    fn advance(&mut self, until_ns: u64, mut draw: impl FnMut(u64, i64)) {
        self.waiting.sort_by_key(|&(ns, _)| ns);
        let mut due = self.waiting.partition_point(|&(ns, _)| ns <= until_ns);
        if self.waiting.len() - due > MAX_WAITING {
            due = self.waiting.len() - MAX_WAITING / 2;
        }
        let mut drawn = self.value;
        let mut changes = self.waiting.drain(..due).peekable();
        while let Some((ns, change)) = changes.next() {
            self.value = self.value.saturating_add(change);
            self.as_of_ns = self.as_of_ns.max(ns);
            // Leaving zero is always drawn, or short and lonely work would not show.
            let is_superseded = changes.peek().is_some_and(|&(next, _)| {
                next <= self.as_of_ns || (drawn != 0 && next / RESOLUTION_NS == ns / RESOLUTION_NS)
            });
            if !is_superseded && self.value != drawn {
                drawn = self.value;
                draw(self.as_of_ns, drawn);
            }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Meters(BTreeMap<(u32, Meter), Level>);

impl Meters {
    pub fn change(&mut self, agent: u32, meter: Meter, ns: u64, by: i64) {
        let level = self.0.entry((agent, meter)).or_default();
        level.waiting.push((ns, by));
    }

    /// Adds the rate of `bytes` over an interval, for its length.
    pub fn rate(&mut self, agent: u32, meter: Meter, (begin, end): (u64, u64), bytes: u64) {
        if end > begin && bytes > 0 {
            let per_second = (bytes as f64 * 1e9 / (end - begin) as f64) as i64;
            self.change(agent, meter, begin, per_second);
            self.change(agent, meter, end, -per_second);
        }
    }

    /// No change before `until_ns` is expected any more.
    pub fn draw(&mut self, canvas: &mut Canvas, catalog: &Catalog, until_ns: u64) {
        for (&(agent, meter), level) in &mut self.0 {
            level.advance(until_ns, |ns, value| {
                let track = canvas.track(catalog, Track::Meter(agent, meter));
                canvas.sequence.counter(track, ns, value as f64);
                canvas.sequence.settle();
            });
        }
    }

    /// The value that was last drawn, and since when it holds.
    pub fn last(&self, agent: u32, meter: Meter) -> (u64, i64) {
        let level = self.0.get(&(agent, meter));
        level.map_or((0, 0), |level| (level.as_of_ns, level.value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_drawn_value_is_the_count_at_its_time(
            spans in prop::collection::vec((0..200_000_u64, 0..50_000_u64), 1..60),
            pause in 0..250_000_u64,
        ) {
            let mut level = Level::default();
            for &(begin, length) in &spans {
                level.waiting.extend([(begin, 1), (begin + length, -1)]);
            }
            let mut points = Vec::new();
            for until in [pause, u64::MAX] {
                level.advance(until, |ns, value| points.push((ns, value)));
            }
            for &(ns, value) in &points {
                let is_open = |(begin, length): &&(u64, u64)| (*begin..begin + length).contains(&ns);
                prop_assert_eq!(value, spans.iter().filter(is_open).count() as i64);
            }
            prop_assert!(points.is_sorted());
            prop_assert_eq!(points.last().map_or(0, |point| point.1), 0);
        }
    }
}
