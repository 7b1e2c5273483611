//! One Perfetto packet sequence: it batches events for the bridge, interns their names, keeps
//! their timestamps short, and cuts the stream into chunks and epochs.
//!
//! An epoch describes anew every name and track that it uses. That bounds our memory, and lets a
//! reader start at any epoch.

use std::cell::Cell;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::stacks::InternedStacks;
use crate::{
    bridge::{
        Packets,
        ffi::{self, Annotation, Event, EventKind, InternTable, TrackDescription, ValueKind},
    },
    output::Output,
};

/// A batch stays in the first-level cache, and a chunk in the second.
const BATCH_EVENTS: usize = 128;
const BATCH_TEXT_BYTES: usize = 32 << 10;
const CHUNK_BYTES: usize = 192 << 10;
const EPOCH_BYTES: usize = 4 << 20;

/// After this many events that lie before the clock, setting it back pays.
const REWIND_AFTER: u32 = 8;
/// After this many events in a row on one track, making it the default pays.
const FOCUS_AFTER: u32 = 256;

/// Text that recurs, for use in one role. It remembers its id, so using it needs no lookup.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Name {
    text: Box<str>,
    /// An epoch, and the id in it.
    #[serde(skip)]
    interned: Cell<(u32, u32)>,
}

impl<T: Into<Box<str>>> From<T> for Name {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            interned: Cell::default(),
        }
    }
}

/// What a slice is called.
#[derive(Clone, Copy)]
pub enum Label<'a> {
    Interned(&'a Name),
    /// Text that may never recur.
    Inline(&'a str),
}

#[derive(Default)]
struct Epoch {
    number: u32,
    is_started: bool,
    bytes: usize,
    names: FxHashMap<InternTable, FxHashMap<Box<str>, u32>>,
    tracks: FxHashSet<u64>,
    stacks: InternedStacks,
    clock_ns: u64,
    events_before_clock: u32,
    default_track: u64,
    /// Another track, and how many events in a row were on it.
    streak: (u64, u32),
}

pub struct Sequence {
    pub output: Output,
    /// Where the incremental clock starts and is set back to. Perfetto wants snapshots that never
    /// go back in time, so they all name this one moment.
    origin_ns: u64,
    epoch: Epoch,
    events: Vec<Event>,
    annotations: Vec<Annotation>,
    text: String,
    chunk: Packets,
    chunk_tally: u64,
}

impl Sequence {
    pub fn new(output: Output, origin_ns: u64) -> Self {
        let mut sequence = Self {
            chunk: Packets::new(output.bookmark().sequence),
            output,
            origin_ns,
            epoch: Epoch::default(),
            events: Vec::new(),
            annotations: Vec::new(),
            text: String::new(),
            chunk_tally: 0,
        };
        sequence.end_epoch();
        sequence
    }

    /// Whether the track has yet to be described in this epoch. The caller must then do so.
    pub fn introduce(&mut self, track: u64) -> bool {
        self.epoch.tracks.insert(track)
    }

    /// Has every track described again on its next use, as after a change of name.
    pub fn forget_tracks(&mut self) {
        self.epoch.tracks.clear();
    }

    pub fn forget_track(&mut self, track: u64) {
        self.epoch.tracks.remove(&track);
    }

    pub fn stacks(&mut self) -> &mut InternedStacks {
        &mut self.epoch.stacks
    }

    /// Adds a packet that does not use the sequence's clock, to an epoch that has started.
    pub fn append(&mut self, write: impl Fn(ffi::Target) -> usize) {
        self.chunk.append(write);
    }

    /// Every event needs its track, so this is what starts an epoch.
    pub fn describe(&mut self, track: &TrackDescription) {
        if !std::mem::replace(&mut self.epoch.is_started, true) {
            self.chunk.append(ffi::write_epoch_start);
            self.rewind();
        }
        self.chunk.append(|to| ffi::write_track(to, track));
    }

    /// Counts one of the events that a trace must account for.
    #[inline(always)]
    pub fn tally(&mut self) {
        self.chunk_tally += 1;
    }

    #[inline(always)]
    pub fn begin(&mut self, track: u64, ns: u64, category: &Name, label: Label) -> Details<'_> {
        self.named(EventKind::Begin, track, ns, category, label)
    }

    pub fn instant(&mut self, track: u64, ns: u64, category: &Name, label: Label) -> Details<'_> {
        self.named(EventKind::Instant, track, ns, category, label)
    }

    #[inline(always)]
    pub fn end(&mut self, track: u64, ns: u64) -> Details<'_> {
        let event = self.event(EventKind::End, track, ns);
        self.events.push(event);
        Details(self)
    }

    pub fn counter(&mut self, track: u64, ns: u64, value: f64) {
        let event = self.event(EventKind::Counter, track, ns);
        let value = value.to_bits();
        self.events.push(Event { value, ..event });
    }

    #[inline(always)]
    fn named(
        &mut self,
        kind: EventKind,
        track: u64,
        ns: u64,
        category: &Name,
        label: Label,
    ) -> Details<'_> {
        let mut event = self.event(kind, track, ns);
        event.category = self.intern(InternTable::Category, category);
        match label {
            Label::Interned(name) => event.name = self.intern(InternTable::EventName, name),
            Label::Inline(text) => {
                event.name_length = text.len() as u32;
                self.text.push_str(text);
            }
        }
        self.events.push(event);
        Details(self)
    }

    #[inline(always)]
    fn event(&mut self, kind: EventKind, track: u64, ns: u64) -> Event {
        if self.events.len() >= BATCH_EVENTS {
            self.encode_batch();
        }
        let track = match track == self.epoch.default_track {
            true => 0,
            false => self.leave_default(track),
        };
        let absolute = ns < self.epoch.clock_ns && !self.try_rewind(ns);
        let timestamp = match absolute {
            true => ns,
            false => ns - std::mem::replace(&mut self.epoch.clock_ns, ns),
        };
        Event {
            timestamp,
            track,
            value: 0,
            name: 0,
            name_length: 0,
            category: 0,
            first_annotation: self.annotations.len() as u32,
            kind,
            absolute,
            flows: 0,
            ends_flow: false,
        }
    }

    fn leave_default(&mut self, track: u64) -> u64 {
        let (streak_track, length) = &mut self.epoch.streak;
        *length = if *streak_track == track {
            *length + 1
        } else {
            1
        };
        *streak_track = track;
        if *length < FOCUS_AFTER {
            return track;
        }
        self.encode_batch();
        self.chunk.append(|to| ffi::write_default_track(to, track));
        self.epoch.default_track = track;
        0
    }

    fn try_rewind(&mut self, ns: u64) -> bool {
        self.epoch.events_before_clock += 1;
        let pays = self.epoch.events_before_clock >= REWIND_AFTER && ns >= self.origin_ns;
        if pays {
            self.encode_batch();
            self.rewind();
        }
        pays
    }

    fn rewind(&mut self) {
        self.chunk.append(|to| ffi::write_clock(to, self.origin_ns));
        self.epoch.clock_ns = self.origin_ns;
        self.epoch.events_before_clock = 0;
    }

    #[inline(always)]
    fn intern(&mut self, table: InternTable, name: &Name) -> u32 {
        match name.interned.get() {
            (epoch, id) if epoch == self.epoch.number => id,
            _ => self.intern_anew(table, name),
        }
    }

    #[cold]
    fn intern_anew(&mut self, table: InternTable, name: &Name) -> u32 {
        let ids = self.epoch.names.entry(table).or_default();
        let id = ids.get(&name.text).copied().unwrap_or_else(|| {
            let id = ids.len() as u32 + 1;
            ids.insert(name.text.clone(), id);
            self.chunk
                .append(|to| ffi::write_interned(to, table, id, &name.text));
            id
        });
        name.interned.set((self.epoch.number, id));
        id
    }

    #[inline(never)]
    fn encode_batch(&mut self) {
        if !self.events.is_empty() {
            let (events, annotations, text) = (&self.events, &self.annotations, &self.text);
            self.chunk
                .append(|to| ffi::write_events(to, events, annotations, text));
            self.events.clear();
            self.annotations.clear();
            self.text.clear();
        }
    }

    /// Writes a chunk if one is due. That may end the epoch, so tracks must be asked for again.
    pub fn settle(&mut self) {
        if self.text.len() >= BATCH_TEXT_BYTES {
            self.encode_batch();
        }
        if self.chunk.bytes().len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    /// Writes all that is buffered.
    pub fn flush(&mut self) {
        self.encode_batch();
        let packets = self.chunk.bytes();
        if !packets.is_empty() {
            self.output
                .write(packets, std::mem::take(&mut self.chunk_tally));
            self.epoch.bytes += packets.len();
            self.chunk.clear();
            if self.epoch.bytes >= EPOCH_BYTES {
                self.end_epoch();
            }
        }
    }

    /// What follows will not depend on what came before. Only a flushed sequence may do this.
    pub fn end_epoch(&mut self) {
        self.epoch = Epoch {
            number: self.epoch.number + 1,
            ..Epoch::default()
        };
    }
}

/// Adds to the event that was just written.
pub struct Details<'a>(&'a mut Sequence);

impl Details<'_> {
    #[inline(always)]
    pub fn value(&mut self, key: &Name, kind: ValueKind, value: u64) -> &mut Self {
        let name = self.0.intern(InternTable::AnnotationName, key);
        self.0.annotations.push(Annotation { value, name, kind });
        self
    }

    #[inline(always)]
    pub fn number(&mut self, key: &Name, value: impl Into<u64>) -> &mut Self {
        self.value(key, ValueKind::Unsigned, value.into())
    }

    pub fn flag(&mut self, key: &Name, value: bool) -> &mut Self {
        self.value(key, ValueKind::Bool, value.into())
    }

    pub fn text(&mut self, key: &Name, text: &str) -> &mut Self {
        self.0.text.push_str(text);
        self.value(key, ValueKind::Text, text.len() as u64)
    }

    pub fn name(&mut self, key: &Name, value: &Name) -> &mut Self {
        let id = self.0.intern(InternTable::AnnotationValue, value);
        self.value(key, ValueKind::InternedText, id.into())
    }

    /// Starts `count` flows with consecutive ids.
    #[inline(always)]
    pub fn flows(&mut self, first: u64, count: u8) -> &mut Self {
        if let Some(event) = self.0.events.last_mut() {
            (event.value, event.flows) = (first, count);
        }
        self
    }

    pub fn ends_flow(&mut self, flow: Option<u64>) -> &mut Self {
        if let (Some(event), Some(flow)) = (self.0.events.last_mut(), flow) {
            (event.value, event.ends_flow) = (flow, true);
        }
        self
    }
}
