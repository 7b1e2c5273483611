//! Sums by name, in bounded memory.

use foldhash::HashMap;
use serde::Serialize;

/// Names past this many, or past this much text, are summed under [`OTHER`].
const MOST_NAMES: usize = 100_000;
const MOST_NAME_BYTES: usize = 32 << 20;
const OTHER: &str = "(other names)";

#[derive(Clone, Copy, Default, Serialize)]
pub struct Stat {
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
}

impl Stat {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.min_ns = if self.count == 0 {
            ns
        } else {
            self.min_ns.min(ns)
        };
        self.max_ns = self.max_ns.max(ns);
        self.total_ns = self.total_ns.saturating_add(ns);
        self.count += 1;
    }

    pub fn mean_ns(&self) -> u64 {
        self.total_ns / self.count.max(1)
    }
}

#[derive(Default)]
pub struct Tally<T> {
    ids: HashMap<Box<str>, u32>,
    name_bytes: usize,
    pub rows: Vec<(String, T)>,
}

impl<T: Default> Tally<T> {
    /// The name's place in `rows`, and its sum.
    #[inline]
    pub fn entry(&mut self, name: &str) -> (u32, &mut T) {
        let id = self
            .ids
            .get(name)
            .copied()
            .unwrap_or_else(|| self.add_name(name));
        (id, &mut self.rows[id as usize].1)
    }

    fn add_name(&mut self, name: &str) -> u32 {
        if name != OTHER && (self.rows.len() >= MOST_NAMES || self.name_bytes >= MOST_NAME_BYTES) {
            return self.entry(OTHER).0;
        }
        self.name_bytes += name.len();
        self.ids.insert(name.into(), self.rows.len() as u32);
        self.rows.push((name.into(), T::default()));
        self.rows.len() as u32 - 1
    }
}

#[test]
fn ever_new_names_are_counted_together() {
    let mut tally = Tally::<Stat>::default();
    (0..MOST_NAMES + 5).for_each(|number| tally.entry(&number.to_string()).1.add(1));
    assert_eq!(
        (tally.rows.len(), tally.entry(OTHER).1.count),
        (MOST_NAMES + 1, 5)
    );
}
