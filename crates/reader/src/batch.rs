//! The events of one chunk, and the views of them that callers get.

use crate::process::Process;
use crate::stacks::Stack;
use crate::tracks::Track;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// The values are those of `TrackEvent.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

/// An argument's or a counter's value. `T` is how its text is held.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<T> {
    Bool(bool),
    Uint(u64),
    Int(i64),
    Double(f64),
    Pointer(u64),
    Text(T),
}

impl<T> Value<T> {
    #[inline]
    pub fn map_text<U>(&self, convert: impl FnOnce(&T) -> U) -> Value<U> {
        match *self {
            Self::Bool(value) => Value::Bool(value),
            Self::Uint(value) => Value::Uint(value),
            Self::Int(value) => Value::Int(value),
            Self::Double(value) => Value::Double(value),
            Self::Pointer(value) => Value::Pointer(value),
            Self::Text(ref text) => Value::Text(convert(text)),
        }
    }

    /// Any whole number that is not negative. True is 1.
    #[inline]
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Bool(value) => Some(value.into()),
            Self::Uint(value) | Self::Pointer(value) => Some(value),
            Self::Int(value) => value.try_into().ok(),
            Self::Double(_) | Self::Text(_) => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Double(value) => Some(value),
            Self::Int(value) => Some(value as f64),
            _ => self.as_u64().map(|value| value as f64),
        }
    }

    pub fn into_text(self) -> Option<T> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }
}

impl<T: fmt::Display> fmt::Display for Value<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Uint(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Double(value) => value.fmt(f),
            Self::Pointer(value) => write!(f, "{value:#x}"),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub id: u64,
    /// Whether the flow ends at this event.
    pub terminates: bool,
}

/// A part of one of a batch's arrays.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub kind: Kind,
    pub time: u64,
    pub track: u32,
    /// The index of the slice's other end.
    pub partner: Option<u32>,
    pub category: Span,
    pub name: Span,
    pub args: Span,
    pub flows: Span,
}

/// Events that follow one another in a file. Text that is not UTF-8 has replacement characters.
#[derive(Clone, Default)]
pub struct Batch {
    /// The batch's own events, then copies of earlier begins: of the slices that end here.
    pub(crate) records: Vec<Record>,
    pub(crate) own: usize,
    pub(crate) first_position: u64,
    pub(crate) copied_positions: Vec<u64>,
    pub(crate) args: Vec<(Span, Value<Span>)>,
    pub(crate) flows: Vec<Flow>,
    /// With the index of each sample's record.
    pub(crate) stacks: Vec<(usize, Stack)>,
    pub(crate) text: String,
    pub(crate) tracks: Vec<(Arc<Track>, Arc<Process>)>,
    pub(crate) stored_bytes: u64,
}

impl Batch {
    /// The events in file order. The begin that resumes a slice in a later piece is left out.
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        (0..self.own).map(|index| self.event(index))
    }

    /// The slices that end here, wherever they began, and the instants. Those that never end are
    /// in the trace's last batch.
    #[inline]
    pub fn slices(&self) -> impl Iterator<Item = Slice<'_>> {
        self.events()
            .filter_map(Event::slice)
            .chain(self.unfinished())
    }

    /// The slices that never end, outermost first. Only a trace's last batch has any.
    pub fn unfinished(&self) -> impl Iterator<Item = Slice<'_>> {
        let copies = (self.own..self.records.len()).map(|index| self.event(index));
        copies
            .filter(|begin| begin.partner().is_none())
            .map(|begin| Slice { begin, end: None })
    }

    /// How many bytes of the file this batch came from.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    #[inline]
    pub(crate) fn event(&self, index: usize) -> Event<'_> {
        Event {
            batch: self,
            record: &self.records[index],
            index,
        }
    }

    #[inline]
    pub(crate) fn add_text(&mut self, text: &str) -> Span {
        self.text.push_str(text);
        Span::new(self.text.len() - text.len(), self.text.len())
    }

    /// Appends an event of another batch, after this one's own.
    pub(crate) fn add_copy(&mut self, event: Event) -> usize {
        let (args, flows) = (self.args.len(), self.flows.len());
        for (name, value) in event.args() {
            let arg = (
                self.add_text(name),
                value.map_text(|text| self.add_text(text)),
            );
            self.args.push(arg);
        }
        self.flows.extend(event.flows());
        self.tracks
            .push(event.batch.tracks[event.record.track as usize].clone());
        self.copied_positions.push(event.position());
        let record = Record {
            track: self.tracks.len() as u32 - 1,
            partner: None,
            category: self.add_text(event.category()),
            name: self.add_text(event.name()),
            args: Span::new(args, self.args.len()),
            flows: Span::new(flows, self.flows.len()),
            ..*event.record
        };
        self.records.push(record);
        self.records.len() - 1
    }

    /// The event that [`Event::keep`] put here.
    pub fn kept(&self) -> Event<'_> {
        self.event(self.own)
    }

    #[inline]
    pub(crate) fn join(&mut self, begin: usize, end: usize) {
        self.records[begin].partner = Some(end as u32);
        self.records[end].partner = Some(begin as u32);
    }

    pub(crate) fn memory(&self) -> usize {
        let arrays =
            size_of_val(&*self.records) + size_of_val(&*self.args) + size_of_val(&*self.flows);
        // Each array has a smallest allocation.
        size_of::<Self>() + 512 + arrays + self.text.len()
    }

    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.copied_positions.clear();
        self.args.clear();
        self.flows.clear();
        self.stacks.clear();
        self.text.clear();
        self.tracks.clear();
        self.own = 0;
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    batch: &'a Batch,
    record: &'a Record,
    index: usize,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        self.record.kind
    }

    /// `CLOCK_BOOTTIME` in nanoseconds, below [`crate::limits::TIME`].
    #[inline]
    pub fn time(self) -> u64 {
        self.record.time
    }

    /// A number that rises through the trace and is the same in every pass over it.
    #[inline]
    pub fn position(self) -> u64 {
        match self.index.checked_sub(self.batch.own) {
            Some(copy) => self.batch.copied_positions[copy],
            None => self.batch.first_position + self.index as u64,
        }
    }

    #[inline]
    pub fn track(self) -> &'a Arc<Track> {
        &self.batch.tracks[self.record.track as usize].0
    }

    /// The process as far as it is known: a later `Trace start` may still give its rank.
    #[inline]
    pub fn process(self) -> &'a Arc<Process> {
        &self.batch.tracks[self.record.track as usize].1
    }

    #[inline]
    pub fn category(self) -> &'a str {
        &self.batch.text[self.record.category.range()]
    }

    #[inline]
    pub fn name(self) -> &'a str {
        &self.batch.text[self.record.name.range()]
    }

    /// The call stack, if it is a sample.
    #[inline]
    pub fn stack(self) -> Option<&'a Stack> {
        let stacks = &self.batch.stacks;
        let place = stacks.binary_search_by_key(&self.index, |(index, _)| *index);
        Some(&stacks[place.ok()?].1)
    }

    /// A counter has one argument, with an empty name.
    #[inline]
    pub fn args(self) -> impl Iterator<Item = (&'a str, Value<&'a str>)> {
        let text = |span: &Span| &self.batch.text[span.range()];
        self.batch.args[self.record.args.range()]
            .iter()
            .map(move |(name, value)| (text(name), value.map_text(text)))
    }

    #[inline]
    pub fn arg(self, name: &str) -> Option<Value<&'a str>> {
        self.args().find(|arg| arg.0 == name).map(|arg| arg.1)
    }

    /// A counter's value.
    #[inline]
    pub fn value(self) -> Value<&'a str> {
        self.arg("").unwrap_or(Value::Int(0))
    }

    #[inline]
    pub fn flows(self) -> &'a [Flow] {
        &self.batch.flows[self.record.flows.range()]
    }

    /// An end's begin, if the trace has it, or a begin's end, if this batch has it.
    #[inline]
    pub fn partner(self) -> Option<Self> {
        self.record
            .partner
            .map(|index| self.batch.event(index as usize))
    }

    /// The slice that this event completes: it is an instant, or an end that has a begin.
    #[inline]
    pub fn slice(self) -> Option<Slice<'a>> {
        match self.kind() {
            Kind::Instant => Some(Slice {
                begin: self,
                end: None,
            }),
            Kind::End => self.partner().map(|begin| Slice {
                begin,
                end: Some(self),
            }),
            Kind::Begin | Kind::Counter => None,
        }
    }

    /// A copy that outlives the batch; [`Batch::kept`] gives it back.
    pub fn keep(self) -> Batch {
        let mut copy = Batch::default();
        copy.add_copy(self);
        copy
    }
}

/// A begin with its end, a begin that never ends, or an instant.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub begin: Event<'a>,
    pub end: Option<Event<'a>>,
}

impl<'a> Slice<'a> {
    #[inline]
    pub fn start(self) -> u64 {
        self.begin.time()
    }

    /// Zero for an instant, and `None` for a slice that never ends.
    #[inline]
    pub fn duration(self) -> Option<u64> {
        match self.end {
            Some(end) => Some(end.time().saturating_sub(self.start())),
            None => self.is_instant().then_some(0),
        }
    }

    #[inline]
    pub fn is_instant(self) -> bool {
        self.begin.kind() == Kind::Instant
    }

    #[inline]
    pub fn track(self) -> &'a Arc<Track> {
        self.begin.track()
    }

    #[inline]
    pub fn category(self) -> &'a str {
        self.begin.category()
    }

    #[inline]
    pub fn name(self) -> &'a str {
        self.begin.name()
    }

    /// The arguments of both ends.
    #[inline]
    pub fn args(self) -> impl Iterator<Item = (&'a str, Value<&'a str>)> {
        self.begin
            .args()
            .chain(self.end.into_iter().flat_map(Event::args))
    }

    #[inline]
    pub fn arg(self, name: &str) -> Option<Value<&'a str>> {
        self.begin.arg(name).or_else(|| self.end?.arg(name))
    }

    /// An argument that is a whole number and not negative.
    #[inline]
    pub fn number(self, name: &str) -> Option<u64> {
        self.arg(name)?.as_u64()
    }

    /// The flows of both ends.
    #[inline]
    pub fn flows(self) -> impl Iterator<Item = &'a Flow> {
        self.begin
            .flows()
            .iter()
            .chain(self.end.map_or(&[][..], Event::flows))
    }
}
