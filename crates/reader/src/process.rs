//! What a trace says about its processes and about itself.

use crate::batch::{Event, Value};
use crate::error::Damage;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A `Trace start` or `Trace end` instant.
#[derive(Clone, Debug)]
pub struct Info {
    pub time: u64,
    pub args: Vec<(String, Value<String>)>,
}

impl Info {
    pub fn number(&self, name: &str) -> Option<u64> {
        self.args.iter().find(|arg| arg.0 == name)?.1.as_u64()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match &self.args.iter().find(|arg| arg.0 == name)?.1 {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// One traced program image. A process that calls `exec` is two of these.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// Its place in [`Outcome::processes`].
    pub index: usize,
    /// Of its track.
    pub uuid: u64,
    pub pid: i32,
    pub name: String,
    /// The last `Trace start`. Another producer's process has none.
    pub start: Option<Arc<Info>>,
    pub end: Option<Arc<Info>>,
    /// The numbers of the pieces that were read.
    pub pieces: BTreeSet<u64>,
    /// The times of its first and last events.
    pub span: Option<(u64, u64)>,
}

impl Process {
    pub fn rank(&self) -> Option<u64> {
        self.start.as_ref()?.number("rank")
    }

    pub fn host(&self) -> &str {
        self.start
            .as_ref()
            .and_then(|start| start.text("host"))
            .unwrap_or_default()
    }

    /// The pid that it ran with. In a merged trace, `pid` may be another.
    pub fn original_pid(&self) -> u64 {
        self.start
            .as_ref()
            .and_then(|start| start.number("pid"))
            .unwrap_or(self.pid.unsigned_abs().into())
    }

    /// The wall clock less `CLOCK_BOOTTIME`.
    pub fn wall_offset(&self) -> Option<i64> {
        let start = self.start.as_ref()?;
        let wall = start
            .number("realtime_ns")
            .filter(|wall| *wall < crate::limits::TIME)?;
        Some(wall as i64 - start.time as i64)
    }

    /// Whether a piece before the last one read is absent.
    pub fn lacks_pieces(&self) -> bool {
        self.pieces
            .last()
            .is_some_and(|last| *last >= self.pieces.len() as u64)
    }

    pub(crate) fn note(&mut self, instant: Event) {
        let args = instant
            .args()
            .map(|(name, value)| (name.into(), value.map_text(|text| (*text).into())));
        let info = Arc::new(Info {
            time: instant.time(),
            args: args.collect(),
        });
        match instant.name() {
            "Trace start" => {
                self.pieces.extend(info.number("piece"));
                self.start = Some(info);
            }
            "Trace end" => self.end = Some(info),
            _ => {}
        }
    }
}

/// What is known once a trace has been read.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub processes: Vec<Process>,
    pub damage: Vec<Damage>,
    pub events: u64,
    /// Events that could not be placed: their names, their clock or their begin were missing.
    pub skipped: u64,
    /// Places at which a tracing service dropped packets.
    pub gaps: u64,
}
