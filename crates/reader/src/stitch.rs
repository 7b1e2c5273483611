//! Joins batches, in file order: gives them their tracks and pairs the slices that cross them.

use crate::batch::{Batch, Kind};
use crate::decode::Decoded;
use crate::limits::{self, Limit};
use crate::process::Outcome;
use crate::tracks::Tracks;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Stitcher {
    tracks: Tracks,
    /// By track index, the begins that wait for their ends, outermost first.
    open: BTreeMap<usize, Vec<Batch>>,
    open_memory: usize,
    pub outcome: Outcome,
}

impl Stitcher {
    pub fn stitch(&mut self, decoded: &mut Decoded) -> Result<(), Limit> {
        self.add_tracks(decoded)?;
        self.drop_repeated_begins(decoded);
        let batch = &mut decoded.batch;
        batch.own = batch.records.len();
        batch.first_position = self.outcome.events;
        self.outcome.events += batch.own as u64;
        self.outcome.skipped += decoded.skipped;
        self.outcome.gaps += decoded.gaps;

        for &index in &decoded.loose {
            let event = batch.event(index);
            match event.kind() {
                Kind::Begin => self.hold(batch, index)?,
                Kind::End => match self.open.get_mut(&event.track().index).and_then(Vec::pop) {
                    Some(begin) => {
                        self.open_memory -= begin.memory();
                        let copy = batch.add_copy(begin.kept());
                        batch.join(copy, index);
                    }
                    None => self.outcome.skipped += 1,
                },
                _ if event.category() == "trace_info" => {
                    Arc::make_mut(&mut self.tracks.processes[event.track().process]).note(event);
                }
                _ => {}
            }
        }
        self.refresh_processes(batch);
        let mut still_open = decoded.tracks.iter().flat_map(|used| &used.open);
        still_open.try_for_each(|&index| self.hold(batch, index))
    }

    /// The batch of slices that never ended, and the outcome.
    pub fn finish(mut self) -> (Batch, Outcome) {
        let mut batch = Batch::default();
        for begin in std::mem::take(&mut self.open).into_values().flatten() {
            batch.add_copy(begin.kept());
        }
        self.refresh_processes(&mut batch);
        self.outcome.processes = self
            .tracks
            .processes
            .into_iter()
            .map(Arc::unwrap_or_clone)
            .collect();
        (batch, self.outcome)
    }

    fn add_tracks(&mut self, decoded: &mut Decoded) -> Result<(), Limit> {
        for (sequence, descriptor) in decoded.descriptors.drain(..) {
            self.tracks.describe(sequence, descriptor)?;
        }
        let mut resolved = Vec::with_capacity(decoded.tracks.len());
        for used in &decoded.tracks {
            let track = self.tracks.resolve(used.uuid, used.sequence, 0)?;
            let process = Arc::make_mut(&mut self.tracks.processes[track.process]);
            let (first, last) = process.span.unwrap_or((u64::MAX, 0));
            process.span = Some((first.min(used.first_time), last.max(used.last_time)));
            resolved.push(track);
        }
        for track in resolved {
            let process = self.tracks.processes[track.process].clone();
            decoded.batch.tracks.push((track, process));
        }
        Ok(())
    }

    fn refresh_processes(&self, batch: &mut Batch) {
        for (track, process) in &mut batch.tracks {
            *process = self.tracks.processes[track.process].clone();
        }
    }

    /// Removes the `continued` begins of slices that are open from the piece before.
    fn drop_repeated_begins(&self, decoded: &mut Decoded) {
        let batch = &mut decoded.batch;
        let mut repeated = Vec::new();
        decoded.loose.retain(|&index| {
            let event = batch.event(index);
            let is_open = |open: &Vec<Batch>| {
                let from = open.partition_point(|begin| begin.kept().time() < event.time());
                let same_time = open[from..]
                    .iter()
                    .map(Batch::kept)
                    .take_while(|begin| begin.time() == event.time());
                same_time
                    .into_iter()
                    .any(|begin| begin.name() == event.name())
            };
            let repeats = event.kind() == Kind::Begin
                && self.open.get(&event.track().index).is_some_and(is_open);
            repeated.extend(repeats.then_some(index));
            !repeats
        });
        if repeated.is_empty() {
            return;
        }
        let moved = |index: usize| index - repeated.partition_point(|&gone| gone < index);
        let mut indices = 0..;
        batch.records.retain_mut(|record| {
            record.partner = record.partner.map(|partner| moved(partner as usize) as u32);
            indices
                .next()
                .is_some_and(|index| repeated.binary_search(&index).is_err())
        });
        let open = decoded.tracks.iter_mut().flat_map(|used| &mut used.open);
        let samples = batch.stacks.iter_mut().map(|(index, _)| index);
        for index in open.chain(&mut decoded.loose).chain(samples) {
            *index = moved(*index);
        }
    }

    fn hold(&mut self, batch: &Batch, index: usize) -> Result<(), Limit> {
        let begin = batch.event(index);
        let copy = begin.keep();
        self.open_memory += copy.memory();
        self.open.entry(begin.track().index).or_default().push(copy);
        if self.open_memory > limits::OPEN_BYTES {
            Err(Limit::Open)
        } else {
            Ok(())
        }
    }
}
