//! A thread's track: its calls and its nested ROCTx ranges.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use super::{
    canvas::{Canvas, Meter, PROCESS, Track},
    catalog::{Catalog, Stream},
    gpu::{Enclosing, Gpu, ProjectionId, Projections},
    sequence::{Details, Label, Name},
};
use crate::{
    bridge::ffi::ValueKind,
    record::{
        ABSENT, CallTag, FunctionId, LEGACY_STREAM, MAX_FLOWS, NULL_STREAM, PER_THREAD_STREAM,
        WordKind,
    },
};

/// Ranges that nest deeper are counted as lost. A program that pushes and never pops gets here.
const MAX_DEPTH: usize = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Opened {
    Call {
        function: FunctionId,
        correlation: u64,
    },
    /// Its text starts there in the thread's `texts`, and ends where the next range's starts.
    Range {
        text_start: usize,
        projection: Option<ProjectionId>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Thread {
    /// 0 for the ordered ring, whose slices go onto the tracer's track.
    pub tid: u32,
    pub name: String,
    pub last_ns: u64,
    /// The id of its latest launch.
    pub last_launch: u64,
    /// With the time at which each began.
    open: Vec<(u64, Opened)>,
    texts: String,
    /// Ranges past the greatest depth that are still open.
    too_deep: u64,
    own_stream: Option<u32>,
}

/// A thread with what it needs to draw.
pub struct Pen<'a> {
    pub thread: &'a mut Thread,
    pub canvas: &'a mut Canvas,
    pub catalog: &'a mut Catalog,
    pub gpu: &'a mut Gpu,
    /// The uuid of the thread's track, or 0 until it is needed.
    pub track: &'a mut u64,
}

impl Thread {
    /// Keeps a thread's time from going back where the conversion of ticks changes.
    #[inline(always)]
    pub fn advance_to(&mut self, ns: u64) -> u64 {
        self.last_ns = self.last_ns.max(ns);
        self.last_ns
    }

    #[inline]
    pub fn stream(&mut self, catalog: &mut Catalog, handle: u64) -> Stream {
        let number = match handle {
            NULL_STREAM | LEGACY_STREAM => 0,
            PER_THREAD_STREAM => *self
                .own_stream
                .get_or_insert_with(|| catalog.new_stream_number()),
            _ => return catalog.stream(handle),
        };
        Stream {
            number,
            agent: None,
        }
    }

    /// The text of the range at `index` among the open slices.
    fn text_of(&self, index: usize, start: usize) -> &str {
        let end = self.open[index + 1..]
            .iter()
            .find_map(|(_, open)| match open {
                Opened::Range { text_start, .. } => Some(*text_start),
                Opened::Call { .. } => None,
            });
        self.texts
            .get(start..end.unwrap_or(self.texts.len()))
            .unwrap_or("")
    }

    /// The projections of the open ranges, outermost first.
    pub fn project(&mut self, projections: &mut Projections, into: &mut Enclosing) {
        for index in 0..self.open.len() {
            if let Opened::Range {
                text_start,
                projection,
            } = self.open[index].1
            {
                let open = || projections.open(self.text_of(index, text_start), into.len());
                let projection = Some(projection.unwrap_or_else(open));
                self.open[index].1 = Opened::Range {
                    text_start,
                    projection,
                };
                into.extend(projection);
            }
        }
    }
}

impl Pen<'_> {
    #[inline(always)]
    fn track(&mut self) -> u64 {
        if *self.track == 0 {
            *self.track = match self.thread.tid {
                0 => self.canvas.track(self.catalog, Track::Tracer),
                tid => self
                    .canvas
                    .thread_track(self.catalog, tid, &self.thread.name),
            };
        }
        *self.track
    }

    /// The ring has a new thread, or its thread a new name.
    pub fn introduce(&mut self, tid: u32, name: &[u8]) {
        let name = as_text(name).into_owned();
        *self.track = 0;
        if self.thread.tid != tid {
            self.abandon();
            *self.thread = Thread {
                tid,
                name,
                ..Thread::default()
            };
        } else if self.thread.name != name {
            self.thread.name = name;
            self.canvas.sequence.forget_tracks();
            self.track();
        }
    }

    #[inline(always)]
    pub fn begin_call(&mut self, ns: u64, tag: CallTag, body: &[u64]) -> Option<()> {
        let (&correlation, words) = body.split_first()?;
        let (track, first_flow) = (self.track(), self.canvas.first_flow(correlation));
        let stream = match self.catalog.function(tag.function)?.1.stream {
            Some(index) => self.thread.stream(self.catalog, *words.get(index)?).number,
            None => 0,
        };
        let (category, function) = self.catalog.function(tag.function)?;
        let cause = function
            .cause
            .and_then(|index| words.get(index))
            .filter(|&&id| id != 0);
        let ended_flow = cause.map(|&id| self.canvas.first_flow(id));
        let Canvas {
            sequence,
            words: fixed,
            ..
        } = self.canvas;
        sequence.tally();
        let mut event = sequence.begin(track, ns, category, Label::Interned(&function.name));
        match tag.flows {
            0 => event.ends_flow(ended_flow),
            flows => event.flows(first_flow, flows.min(MAX_FLOWS)),
        };
        event.number(&fixed.keys.corr_id, correlation);
        annotate(&mut event, &function.parameters, words, stream);
        let function = tag.function;
        self.thread.open.push((
            ns,
            Opened::Call {
                function,
                correlation,
            },
        ));
        Some(())
    }

    #[inline(always)]
    pub fn end_call(&mut self, ns: u64, results: &[u64]) {
        let is_call = |(_, open): &(u64, Opened)| matches!(open, Opened::Call { .. });
        if let Some(index) = self.thread.open.iter().rposition(is_call) {
            self.close(index, ns, results);
        }
    }

    #[inline]
    pub fn push_range(&mut self, ns: u64, text: &[u8]) {
        if self.thread.open.len() >= MAX_DEPTH {
            self.thread.too_deep += 1;
            self.canvas.sequence.output.count_lost();
            return;
        }
        let (track, text) = (self.track(), as_text(text));
        let Canvas {
            sequence, words, ..
        } = self.canvas;
        sequence.tally();
        sequence.begin(
            track,
            ns,
            &words.categories.marker_api,
            Label::Inline(&text),
        );
        let (text_start, projection) = (self.thread.texts.len(), None);
        self.thread.texts.push_str(&text);
        self.thread.open.push((
            ns,
            Opened::Range {
                text_start,
                projection,
            },
        ));
    }

    #[inline]
    pub fn pop_range(&mut self, ns: u64) {
        let is_range = |(_, open): &(u64, Opened)| matches!(open, Opened::Range { .. });
        if self.thread.too_deep > 0 {
            self.thread.too_deep -= 1;
        } else if let Some(index) = self.thread.open.iter().rposition(is_range) {
            self.close(index, ns, &[]);
        }
    }

    /// `flow` is one of the program's own ids, and whether that flow ends here.
    pub fn mark(&mut self, ns: u64, text: &[u8], flow: Option<(u64, bool)>) {
        let track = self.track();
        // Correlation ids count up from 1, so the program's count down.
        let flow = flow.map(|(id, ends)| (self.canvas.first_flow(!id), ends));
        let Canvas {
            sequence, words, ..
        } = self.canvas;
        sequence.tally();
        let text = as_text(text);
        let mut event = sequence.instant(
            track,
            ns,
            &words.categories.marker_api,
            Label::Inline(&text),
        );
        match flow {
            Some((id, false)) => event.flows(id, 1),
            _ => event.ends_flow(flow.map(|(id, _)| id)),
        };
    }

    /// Ends the slice at `index`. A callback may open a range that outlives its call, or close one
    /// from before it. Such slices cannot nest, so the inner ones end too and begin again.
    #[inline(always)]
    fn close(&mut self, index: usize, ns: u64, results: &[u64]) {
        let track = self.track();
        for _ in index + 1..self.thread.open.len() {
            self.canvas.sequence.end(track, ns);
        }
        let mut event = self.canvas.sequence.end(track, ns);
        match self.thread.open[index].1 {
            Opened::Call { .. } if results.is_empty() => {}
            Opened::Call { function, .. } => {
                if let Some((_, function)) = self.catalog.function(function) {
                    annotate(&mut event, &function.results, results, 0);
                    for (&(_, kind), &bytes) in function.results.iter().zip(results) {
                        let meter = match kind {
                            WordKind::Sent if bytes > 0 => Meter::MpiSent,
                            WordKind::Received if bytes > 0 => Meter::MpiReceived,
                            _ => continue,
                        };
                        self.gpu.meters.change(PROCESS, meter, ns, bytes as i64);
                    }
                }
            }
            Opened::Range {
                text_start,
                projection,
            } => {
                self.thread.texts.truncate(text_start);
                self.gpu.projections.close(projection);
            }
        }
        if index + 1 == self.thread.open.len() {
            self.thread.open.pop();
        } else {
            self.thread.open.remove(index);
            self.thread.open[index..]
                .iter_mut()
                .for_each(|(since, _)| *since = ns);
            self.begin_again(index);
        }
    }

    /// Begins the open slices from `first` on once more, as a new piece needs.
    #[cold]
    pub fn begin_again(&mut self, first: usize) {
        for index in first..self.thread.open.len() {
            let (track, (since, opened)) = (self.track(), self.thread.open[index]);
            let Canvas {
                sequence, words, ..
            } = self.canvas;
            match opened {
                Opened::Call {
                    function,
                    correlation,
                } => {
                    if let Some((category, function)) = self.catalog.function(function) {
                        sequence
                            .begin(track, since, category, Label::Interned(&function.name))
                            .number(&words.keys.corr_id, correlation)
                            .flag(&words.keys.continued, true);
                    }
                }
                Opened::Range { text_start, .. } => {
                    let label = Label::Inline(self.thread.text_of(index, text_start));
                    sequence
                        .begin(track, since, &words.categories.marker_api, label)
                        .flag(&words.keys.continued, true);
                }
            }
            // A thousand long texts would outgrow a packet.
            sequence.settle();
            *self.track = 0;
        }
    }

    pub fn stall(&mut self, since_ns: u64, ns: u64) {
        let track = self.track();
        let Canvas {
            sequence, words, ..
        } = self.canvas;
        let label = Label::Interned(&words.titles.stall);
        sequence.begin(track, since_ns, &words.categories.tracer, label);
        sequence.end(track, ns);
    }

    /// The ends of the open slices may be among what was lost, so they end where the gap starts.
    pub fn gap(&mut self, since_ns: u64, ns: u64, events: u64) {
        let track = self.track();
        let Canvas {
            sequence, words, ..
        } = self.canvas;
        for _ in &self.thread.open {
            sequence
                .end(track, since_ns)
                .flag(&words.keys.end_lost, true);
        }
        sequence
            .begin(
                track,
                since_ns,
                &words.categories.tracer,
                Label::Interned(&words.titles.lost),
            )
            .number(&words.keys.lost, events);
        sequence.end(track, ns);
        self.abandon();
    }

    /// Forgets the open slices.
    fn abandon(&mut self) {
        for (_, opened) in self.thread.open.drain(..) {
            if let Opened::Range { projection, .. } = opened {
                self.gpu.projections.close(projection);
            }
        }
        self.thread.texts.clear();
        self.thread.too_deep = 0;
    }
}

#[inline]
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// `words` hold a word for each parameter, and then the bytes of those that are text.
#[inline(always)]
fn annotate(event: &mut Details, parameters: &[(Name, WordKind)], words: &[u64], stream: u32) {
    let mut text = words.get(parameters.len()..).unwrap_or(&[]).as_bytes();
    for ((key, kind), &word) in parameters.iter().zip(words) {
        let (value_kind, value) = match kind {
            WordKind::Pointer => (ValueKind::Pointer, word),
            WordKind::Unsigned(_) => (ValueKind::Unsigned, kind.widen(word)),
            WordKind::Signed(_) => (ValueKind::Signed, kind.widen(word)),
            WordKind::Bool => (ValueKind::Bool, kind.widen(word)),
            WordKind::Float | WordKind::Double => (ValueKind::Double, kind.widen(word)),
            WordKind::Stream => (ValueKind::Unsigned, stream.into()),
            WordKind::Optional if word == ABSENT => continue,
            WordKind::Optional => (ValueKind::Unsigned, word),
            WordKind::Cause | WordKind::Sent | WordKind::Received => continue,
            WordKind::Text => {
                if let Some(bytes) = text.split_off(..word as usize) {
                    event.text(key, &as_text(bytes));
                }
                continue;
            }
        };
        event.value(key, value_kind, value);
    }
}
