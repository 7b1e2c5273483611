//! Chooses some of a job's ranks.

use std::ops::RangeInclusive;

use crate::{values, words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks(Vec<RangeInclusive<u32>>);

impl Ranks {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match words::fold(text).as_str() {
            "all" => return Ok(Self(vec![0..=u32::MAX])),
            "none" => return Ok(Self(Vec::new())),
            _ => {}
        }
        let tight: Vec<_> = text.split('-').map(str::trim).collect();
        let items = values::list(&tight.join("-").replace(':', ","))?;
        let ranges: Option<Vec<_>> = items.iter().map(|item| range(item)).collect();
        (ranges.filter(|ranges| !ranges.is_empty()).map(Self))
            .ok_or("write all, none, or ranks and rising ranges such as 0-3,8".into())
    }
}

fn range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
}
