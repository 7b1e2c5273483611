//! The second pass of `cut`: copies what is kept, in pieces that a browser can load.

use super::COUNTERS;
use super::selection::Windows;
use crate::encode::{Encoder, Head};
use crate::writer::{self, LOADABLE_EVENTS, Writer};
use anyhow::Result;
use foldhash::HashMap;
use rocsys_offline::Recent;
use rocsys_reader::{Batch, Event, Flow, Kind, Trace, Track, Value};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub struct Filter {
    /// By process.
    pub windows: Vec<Windows>,
    /// By the position of its begin, the end of each slice that crosses batches.
    pub late_ends: HashMap<u64, u64>,
    pub categories: Vec<String>,
}

impl Filter {
    fn wants(&self, category: &str) -> bool {
        self.categories.is_empty() || self.categories.iter().any(|wanted| wanted == category)
    }

    /// A slice is kept whole if any of it is in a window.
    fn keeps(&self, event: Event) -> bool {
        let (begin, end) = match (event.kind(), event.partner()) {
            (Kind::End, None) => return false,
            (Kind::End, Some(begin)) => (begin, event.time()),
            (Kind::Begin, Some(end)) => (event, end.time()),
            (Kind::Begin, None) => (
                event,
                self.late_ends
                    .get(&event.position())
                    .copied()
                    .unwrap_or(u64::MAX),
            ),
            (Kind::Instant | Kind::Counter, _) => (event, event.time()),
        };
        let category = if event.kind() == Kind::Counter {
            COUNTERS
        } else {
            begin.category()
        };
        self.wants(category) && self.windows[event.track().process].touch(begin.time(), end)
    }
}

/// A counter's last value before a window, and when that window starts.
struct Level {
    track: Arc<Track>,
    time: u64,
    value: Value<&'static str>,
}

/// What depends on the batches before.
#[derive(Default)]
struct Progress {
    piece: u64,
    piece_events: u64,
    events: u64,
    /// By position, the begins that were written and whose ends are still to come.
    open: BTreeMap<u64, Batch>,
    /// The flows that began in this piece.
    flows: Recent<u64, ()>,
    /// By track.
    levels: BTreeMap<usize, Level>,
}

/// What one batch writes, besides its own events.
#[derive(Default)]
struct Plan {
    piece: u64,
    /// If the batch starts a piece, the slices that are begun again.
    continued: Option<Vec<Batch>>,
    /// Each goes before the event at its position.
    levels: Vec<(u64, Level)>,
    /// Flows whose start is not in this piece, in order.
    orphans: Vec<u64>,
}

impl Progress {
    fn plan(&mut self, batch: &Batch, kept: &[bool], filter: &Filter) -> Plan {
        let (mut plan, count) = (
            Plan::default(),
            kept.iter().filter(|kept| **kept).count() as u64,
        );
        if self.piece_events > 0 && self.piece_events + count > LOADABLE_EVENTS {
            (self.piece, self.piece_events, self.flows) = (self.piece + 1, 0, Recent::default());
            plan.continued = Some(self.open.values().cloned().collect());
        }
        (self.piece_events, self.events, plan.piece) =
            (self.piece_events + count, self.events + count, self.piece);
        for (event, &is_kept) in batch.events().zip(kept) {
            match (event.kind(), event.partner()) {
                (Kind::Counter, _) if filter.wants(COUNTERS) => {
                    self.note_level(event, is_kept, filter, &mut plan)
                }
                (Kind::Begin, None) if is_kept => {
                    drop(self.open.insert(event.position(), event.keep()))
                }
                (Kind::End, Some(begin)) if is_kept => drop(self.open.remove(&begin.position())),
                _ => {}
            }
            for flow in event.flows().iter().filter(|_| is_kept) {
                if !flow.terminates {
                    self.flows.insert(flow.id, ());
                } else if self.flows.remove(&flow.id).is_none() {
                    plan.orphans.push(flow.id);
                }
            }
        }
        plan.orphans.sort_unstable();
        plan
    }

    fn note_level(&mut self, event: Event, is_kept: bool, filter: &Filter, plan: &mut Plan) {
        let track = event.track();
        let held = self
            .levels
            .remove(&track.index)
            .filter(|level| level.time < event.time());
        plan.levels
            .extend(held.map(|level| (event.position(), level)));
        if !is_kept && let Some(time) = filter.windows[track.process].next_start(event.time()) {
            self.levels.insert(
                track.index,
                Level {
                    track: track.clone(),
                    time,
                    value: event.value().map_text(|_| ""),
                },
            );
        }
    }
}

impl Level {
    fn write(&self, encoder: &mut Encoder, writer: &Writer) {
        if let Some(part) = &writer.parts[self.track.process] {
            let head = Head {
                kind: Kind::Counter,
                time: self.time,
                track: &self.track,
                category: "",
                name: "",
                stack: None,
            };
            encoder.add(
                &part.identity,
                head,
                [("", self.value)].into_iter(),
                [].into_iter(),
            );
        }
    }
}

/// Returns the number of the last piece, and how many events were kept.
pub fn copy(trace: &Trace, filter: &Filter, writer: &Writer) -> Result<(u64, u64)> {
    writer.append(0, &writer.opening(0))?;
    let (progress, file) = (Mutex::new(Progress::default()), Mutex::new(()));
    rocsys_offline::read(trace, "cutting", |batch, turn| {
        let kept: Vec<_> = batch
            .events()
            .map(|event| writer.owner(event).is_some() && filter.keeps(event))
            .collect();
        let plan = turn.in_order(&progress, |progress| progress.plan(batch, &kept, filter));
        let (mut encoder, mut levels) = (Encoder::default(), plan.levels.iter().peekable());
        for begin in plan.continued.iter().flatten().map(Batch::kept) {
            if let Some(owner) = writer.owner(begin) {
                let args = begin
                    .args()
                    .filter(|arg| arg.0 != "continued")
                    .chain([("continued", Value::Bool(true))]);
                encoder.add(owner, writer::head(begin), args, [].into_iter());
            }
        }
        for (event, is_kept) in batch.events().zip(kept) {
            if let Some((_, level)) = levels.next_if(|level| level.0 == event.position()) {
                level.write(&mut encoder, writer);
            }
            // Perfetto faults an end with no start. As a step it still joins a start that comes later in the file.
            let flow = |flow: &Flow| Flow {
                terminates: flow.terminates && plan.orphans.binary_search(&flow.id).is_err(),
                ..*flow
            };
            if is_kept {
                writer.copy(&mut encoder, event, event.flows().iter().map(flow));
            }
        }
        let opening = plan
            .continued
            .as_ref()
            .map(|_| writer.opening(plan.piece))
            .unwrap_or_default();
        let bytes = encoder.finish();
        turn.in_order(&file, |()| {
            [opening, bytes]
                .iter()
                .try_for_each(|bytes| writer.append(plan.piece, bytes))
        })
    })?;
    let (progress, mut encoder) = (
        progress.into_inner().expect("no panic while reading"),
        Encoder::default(),
    );
    progress
        .levels
        .values()
        .for_each(|level| level.write(&mut encoder, writer));
    writer.append(progress.piece, &encoder.finish())?;
    Ok((progress.piece, progress.events))
}
