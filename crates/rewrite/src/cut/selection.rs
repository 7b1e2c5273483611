//! What to keep, as users type it.

use std::ops::RangeInclusive;

const UNITS: [(&str, f64); 7] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("min", 6e10),
    ("h", 3.6e12),
];

/// `1.5s` or `200 ms`, in nanoseconds.
pub fn time(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = UNITS
        .iter()
        .find(|known| known.0 == unit)
        .map(|known| known.1);
    match (number.trim().parse::<f64>(), scale) {
        (Ok(0.0), None) if unit.is_empty() => Ok(0),
        (Ok(number @ 0.0..), Some(scale)) => Ok((number * scale).round() as u64),
        _ => Err("expected a time with a unit (ns, us, ms, s, min or h), such as 1.5s".into()),
    }
}

/// `8` or `0-3`.
pub fn ranks(text: &str) -> Result<RangeInclusive<u64>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected ranks such as 0-3,8".into()),
    }
}

pub fn category(text: &str) -> Result<String, String> {
    Ok(text.trim().to_lowercase())
}

/// The stretches of one process's time that are kept: in order, apart, and with both ends included.
#[derive(Default)]
pub struct Windows(Vec<(u64, u64)>);

impl Windows {
    pub fn new(mut spans: Vec<(u64, u64)>, (from, to): (i64, i64)) -> Self {
        spans.sort_unstable();
        let mut windows: Vec<(u64, u64)> = Vec::new();
        for (start, end) in spans {
            let (start, end) = ((start as i64).max(from), (end as i64).min(to));
            match windows.last_mut() {
                _ if start > end => {}
                Some(last) if start as u64 <= last.1 => last.1 = last.1.max(end as u64),
                _ => windows.push((start as u64, end as u64)),
            }
        }
        Self(windows)
    }

    /// The start of the first window that does not end before `time`.
    #[inline]
    pub fn next_start(&self, time: u64) -> Option<u64> {
        self.0
            .get(self.0.partition_point(|window| window.1 < time))
            .map(|window| window.0)
    }

    #[inline]
    pub fn touch(&self, start: u64, end: u64) -> bool {
        self.next_start(start)
            .is_some_and(|window| window <= end.max(start))
    }

    pub fn span(&self) -> Option<(u64, u64)> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }
}

#[test]
fn times_and_ranks_as_people_type_them() {
    assert_eq!(
        ["1.5s", " 200 MS ", "7ns", "0", "2min"].map(time),
        [1_500_000_000, 200_000_000, 7, 0, 120_000_000_000].map(Ok)
    );
    assert!(
        ["5", "-1s", "s", "1 parsec", "nan s"]
            .map(time)
            .iter()
            .all(Result::is_err)
    );
    assert_eq!([" 0 - 3", "8"].map(ranks), [Ok(0..=3), Ok(8..=8)]);
    assert!(["3-0", "", "a"].map(ranks).iter().all(Result::is_err));
}
