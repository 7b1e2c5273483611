//! What changed between two runs.

use crate::model::{Change, Comparison, Report, Row};
use crate::tally::Stat;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub fn compare(before: &Report, after: &Report) -> Comparison {
    Comparison {
        problems: before.problems.clone(),
        totals: before.totals,
        kernels: changes(&before.kernels, &after.kernels),
        calls: changes(&before.calls, &after.calls),
        ranges: changes(&before.ranges, &after.ranges),
    }
}

/// Every name of either run, the largest change in total time first.
fn changes(before: &[Row], after: &[Row]) -> Vec<Change> {
    let mut by_name = BTreeMap::<&str, [Stat; 2]>::new();
    for (run, rows) in [before, after].into_iter().enumerate() {
        for row in rows {
            by_name.entry(&row.name).or_default()[run] = row.stat;
        }
    }
    let change = |(name, [before, after]): (&str, [Stat; 2])| Change {
        name: name.into(),
        before,
        after,
    };
    let mut changes: Vec<_> = by_name.into_iter().map(change).collect();
    changes.sort_by_key(|change| Reverse(change.before.total_ns.abs_diff(change.after.total_ns)));
    changes
}
