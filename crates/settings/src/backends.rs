//! Where a trace goes, and how much of it is kept.

use std::time::Duration;

use crate::{values, words};

/// The destinations of a process's packets. At least one is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backends {
    pub file: bool,
    /// The recordings of a running `traced`.
    pub system: bool,
    /// A recording of the SDK's own service, from a `TraceConfig`.
    pub in_process: bool,
}

impl Backends {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut backends = Self::default();
        for name in values::list(&text.replace(['+', ':'], ","))? {
            let choices = [("file", 0), ("system", 1), ("inprocess", 2)];
            let switches = [
                &mut backends.file,
                &mut backends.system,
                &mut backends.in_process,
            ];
            *switches[words::choose(&name, &choices)?] = true;
        }
        match backends == Self::default() {
            true => Err("name file, system or inprocess".into()),
            false => Ok(backends),
        }
    }
}

/// How much the flight recorder keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepLast {
    Time(Duration),
    Bytes(u64),
}

impl KeepLast {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match (values::has_time_unit(text), values::has_size_unit(text)) {
            (true, false) => values::time(text, "100 ms").map(Self::Time),
            (false, true) => values::size(text, "64 KB").map(Self::Bytes),
            _ => Err("write a time such as 30 s or 5 min, or a size such as 50 MB".into()),
        }
    }
}
