//! A packet sequence's incremental state: interned text, defaults and the clock.

use crate::batch::{Batch, Span};
use crate::limits;
use crate::proto::{ClockSnapshot, InternedData, InternedText, TracePacketDefaults};
use crate::stacks::Stacks;
use crate::wire::Packet;
use crate::wire::packet::{BOOTTIME, INCREMENTAL_CLOCK};
use foldhash::HashMap;

struct Entry {
    text: Box<str>,
    /// The chunk into whose batch the text was last copied, and where it is there.
    copy: Option<(u64, Span)>,
}

#[derive(Default)]
pub(crate) struct Table(HashMap<u64, Entry>);

impl Table {
    /// The text's place in the batch of chunk number `chunk`. An unknown id has empty text.
    #[inline(always)]
    pub fn get(&mut self, iid: u64, chunk: u64, batch: &mut Batch) -> Span {
        match self.0.get_mut(&iid) {
            Some(Entry {
                copy: Some((copied_to, span)),
                ..
            }) if *copied_to == chunk => *span,
            Some(entry) => entry.copy.insert((chunk, batch.add_text(&entry.text))).1,
            None => Span::default(),
        }
    }

    /// Returns the bytes added.
    fn extend(&mut self, entries: &[InternedText]) -> usize {
        let add = |entry: &InternedText| {
            let text: Box<str> = String::from_utf8_lossy(entry.text()).into();
            let bytes = text.len() + 2 * size_of::<Entry>();
            self.0.insert(entry.iid(), Entry { text, copy: None });
            bytes
        };
        entries.iter().map(add).sum()
    }
}

#[derive(Default)]
pub(crate) struct Sequence {
    /// Whether every packet since the state was cleared has been seen.
    pub intact: bool,
    pub categories: Table,
    pub names: Table,
    pub arg_names: Table,
    pub texts: Table,
    pub stacks: Stacks,
    pub interned_bytes: usize,
    pub default_track: u64,
    default_clock: Option<u32>,
    /// The incremental clock's reading in `CLOCK_BOOTTIME`, and its nanoseconds per step.
    incremental: Option<(u64, u64)>,
}

impl Sequence {
    pub fn clear(&mut self) {
        *self = Self {
            intact: true,
            incremental: self.incremental,
            ..Self::default()
        };
    }

    pub fn intern(&mut self, data: &InternedData) {
        self.interned_bytes += self.categories.extend(&data.event_categories)
            + self.names.extend(&data.event_names)
            + self.arg_names.extend(&data.debug_annotation_names)
            + self.texts.extend(&data.debug_annotation_string_values)
            + self.stacks.intern(data);
    }

    pub fn set_defaults(&mut self, defaults: &TracePacketDefaults) {
        self.default_clock = defaults.timestamp_clock_id;
        self.default_track = defaults.track_event_defaults.track_uuid();
    }

    pub fn set_clock(&mut self, snapshot: &ClockSnapshot) {
        let clock = |id| snapshot.clocks.iter().find(|clock| clock.clock_id() == id);
        if let Some(own) = clock(INCREMENTAL_CLOCK) {
            let boot = clock(BOOTTIME).filter(|_| own.is_incremental());
            self.incremental = boot.map(|boot| (boot.timestamp(), own.unit_multiplier_ns().max(1)));
        }
    }

    /// The packet's time, if it has one on a clock that our traces use.
    #[inline(always)]
    pub fn advance(&mut self, packet: &Packet) -> Option<u64> {
        let stamp = packet.timestamp?;
        let time = match packet.clock.or(self.default_clock).unwrap_or(BOOTTIME) {
            INCREMENTAL_CLOCK => {
                let (now, step) = self.incremental.as_mut()?;
                *now = now.wrapping_add(stamp.wrapping_mul(*step));
                *now
            }
            BOOTTIME => stamp,
            _ => return None,
        };
        (time < limits::TIME).then_some(time)
    }
}
