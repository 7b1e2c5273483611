//! Turns records into tracks, slices, flows and counters. Every decision about what a trace looks
//! like is made here.
//!
//! All that the timeline knows is in [`Catalog`] and [`State`], which can be saved and restored, so
//! that another process can finish the trace of one that was killed.

mod canvas;
mod catalog;
mod definitions;
mod gpu;
mod info;
mod lanes;
mod pc_samples;
mod ranges;
mod records;
mod sequence;
mod stacks;
#[cfg(test)]
mod tests;
mod threads;
mod words;

use serde::{Deserialize, Serialize};

use crate::{
    os::clock::{Moment, Timebase},
    output::Output,
    record::{Completion, Record},
};
use canvas::Canvas;
pub use catalog::Catalog;
use gpu::Gpu;
pub use info::{Ending, Totals};
use ranges::Ranges;
use sequence::Sequence;
use threads::{Pen, Thread};

/// How many words are taken between two chances to write a chunk.
const STEP_WORDS: usize = 2048;
const SWEEP_PERIOD_NS: u64 = 15_000_000;

#[derive(Serialize, Deserialize)]
pub struct State {
    /// Where the ids of tracks and flows come from.
    seed: u64,
    timebase: Timebase,
    /// By ring.
    threads: Vec<Thread>,
    ranges: Ranges,
    gpu: Gpu,
    paused_since_ns: Option<u64>,
    /// The time of the latest record.
    last_ns: u64,
}

impl State {
    pub fn new(seed: u64, timebase: Timebase) -> Self {
        Self {
            seed,
            last_ns: timebase.origin_ns(),
            timebase,
            threads: Vec::new(),
            ranges: Ranges::default(),
            gpu: Gpu::default(),
            paused_since_ns: None,
        }
    }
}

/// Words that are no record.
#[derive(Debug)]
pub struct Damaged;

pub struct Timeline {
    catalog: Catalog,
    state: State,
    canvas: Canvas,
    /// The track of the thread that is being read, or 0.
    thread_track: u64,
    /// They wait for the end of the pass, since their launches may be in rings not yet read.
    completions: Vec<Completion>,
    start_is_stale: bool,
    swept_ns: u64,
}

impl Timeline {
    pub fn new(catalog: Catalog, state: State, output: Output) -> Self {
        let sequence = Sequence::new(output, state.timebase.origin_ns());
        Self {
            catalog,
            canvas: Canvas::new(sequence, state.seed),
            state,
            thread_track: 0,
            completions: Vec::new(),
            start_is_stale: false,
            swept_ns: 0,
        }
    }

    /// What must be saved, between two passes, to go on from here.
    pub fn saved(&self) -> (&Catalog, &State) {
        (&self.catalog, &self.state)
    }

    pub fn output(&self) -> &Output {
        &self.canvas.sequence.output
    }

    /// Writes all that is buffered, and lets what follows stand without it. Only between two
    /// passes may the output's destinations change.
    pub fn break_epoch(&mut self) -> &mut Output {
        self.canvas.sequence.flush();
        self.canvas.sequence.end_epoch();
        &mut self.canvas.sequence.output
    }

    pub fn awaits_gpu_records(&self) -> bool {
        self.state.gpu.awaits_records()
    }

    pub fn start_pass(&mut self, now: Moment) {
        self.state.timebase.advance(now);
    }

    /// Draws some of the records that a ring's `words` start with, and tells how many words that
    /// was. It stops at a 0 word, and at a record whose tick `must_wait`.
    pub fn take(
        &mut self,
        ring: usize,
        words: &[u64],
        must_wait: impl Fn(u64) -> bool,
    ) -> Result<usize, Damaged> {
        if ring >= self.state.threads.len() {
            self.state.threads.resize_with(ring + 1, Thread::default);
        }
        self.thread_track = 0;
        let mut taken = 0;
        while taken < STEP_WORDS && words.get(taken).is_some_and(|&header| header != 0) {
            let record = Record::parse(&words[taken..]).ok_or(Damaged)?;
            if must_wait(record.tick) {
                break;
            }
            if self.draw(ring, &record).is_none() && record.kind.is_event() {
                self.canvas.sequence.output.count_lost();
            }
            taken += record.words();
        }
        self.state.last_ns = self.state.last_ns.max(self.state.threads[ring].last_ns);
        self.canvas.sequence.settle();
        Ok(taken)
    }

    #[inline(always)]
    fn pen(&mut self, ring: usize) -> Pen<'_> {
        Pen {
            thread: &mut self.state.threads[ring],
            canvas: &mut self.canvas,
            catalog: &mut self.catalog,
            gpu: &mut self.state.gpu,
            track: &mut self.thread_track,
        }
    }

    /// Every ring has been read up to the pass's moment. Draws the rest, and writes it all.
    pub fn end_pass(&mut self) {
        let Self {
            canvas,
            catalog,
            state,
            completions,
            ..
        } = self;
        // In this order a row needs the fewest lanes, and timestamps are shortest.
        (state.gpu.measurements).put_in_order(completions, state.timebase.latest_ns());
        for completion in completions.drain(..) {
            state.gpu.complete(canvas, catalog, &completion);
            canvas.sequence.settle();
        }
        let now_ns = state.timebase.latest_ns();
        if now_ns.saturating_sub(self.swept_ns) >= SWEEP_PERIOD_NS || state.gpu.is_crowded() {
            self.swept_ns = now_ns;
            state.gpu.sweep(canvas, catalog, now_ns);
        }
        if self.start_is_stale {
            self.draw_start();
        }
        self.canvas.sequence.flush();
    }

    /// Moves on to an empty piece, which must then be opened.
    pub fn next_piece(&mut self) {
        self.state.gpu.end_piece(&mut self.canvas, &self.catalog);
        self.break_epoch().start_next_piece();
    }

    /// Gives a later piece what it needs to stand alone.
    pub fn open_piece(&mut self) {
        self.draw_start();
        for agent in self.catalog.agents.keys().copied().collect::<Vec<_>>() {
            self.draw_present_meters(agent, self.state.last_ns);
        }
        self.draw_pause();
        self.state
            .ranges
            .begin_again(&mut self.canvas, &self.catalog);
        for ring in 0..self.state.threads.len() {
            self.thread_track = 0;
            self.pen(ring).begin_again(0);
        }
        self.canvas.sequence.flush();
        self.canvas.sequence.output.note_piece_opened();
    }
}
