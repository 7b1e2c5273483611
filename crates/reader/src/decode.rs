//! Turns a chunk's packets into a batch, and pairs the begins and ends that lie within it.

use crate::batch::{Batch, Flow, Kind, Record, Span, Value};
use crate::error::Stop;
use crate::limits::{self, Limit};
use crate::proto::{ClockSnapshot, InternedData, PerfSample, TracePacketDefaults, TrackDescriptor};
use crate::sequence::Sequence;
use crate::stacks::SAMPLE;
use crate::wire::{Fields, Malformed, Packet, argument, event, packet};
use foldhash::HashMap;
use protobuf::Message;

/// The state that a chunk hands to the next one of its epoch.
#[derive(Default)]
pub(crate) struct Decoder {
    sequences: HashMap<u32, Sequence>,
    interned_bytes: usize,
}

/// A chunk's use of one track.
pub(crate) struct TrackUse {
    pub uuid: u64,
    pub sequence: u32,
    pub first_time: u64,
    pub last_time: u64,
    /// The indices of the begins that have no end yet, outermost first.
    pub open: Vec<usize>,
}

/// A batch, and what is left to be joined with the batches around it.
#[derive(Default)]
pub(crate) struct Decoded {
    pub batch: Batch,
    /// Each with its sequence.
    pub descriptors: Vec<(u32, TrackDescriptor)>,
    pub tracks: Vec<TrackUse>,
    track_index: HashMap<u64, u32>,
    /// The indices of instants, of ends whose begin is earlier, and of `continued` begins.
    pub loose: Vec<usize>,
    pub skipped: u64,
    pub gaps: u64,
    /// The number of the chunk.
    chunk: u64,
}

impl Decoder {
    /// On failure, gives also the offset in `packets` up to which they were decoded.
    pub fn decode(&mut self, packets: &[u8], out: &mut Decoded) -> Result<(), (usize, Stop)> {
        let mut rest = Fields(packets);
        while !rest.0.is_empty() {
            self.decode_run(&mut rest, out)
                .map_err(|stop| (packets.len() - rest.0.len(), stop))?;
        }
        Ok(())
    }

    /// Decodes the leading packets that share a sequence.
    fn decode_run(&mut self, rest: &mut Fields, out: &mut Decoded) -> Result<(), Stop> {
        let id = Packet::parse(rest.clone().next_packet()?.unwrap_or_default())?.sequence;
        let sequence = self.sequences.entry(id).or_insert_with(|| {
            self.interned_bytes += 2 * size_of::<Sequence>();
            Sequence::default()
        });
        let elsewhere = self.interned_bytes - sequence.interned_bytes;
        let mut ahead = *rest;
        let mut run = || -> Result<(), Stop> {
            while let Some(bytes) = ahead.next_packet()? {
                let packet = Packet::parse(bytes)?;
                if packet.sequence != id {
                    break;
                }
                out.add_packet(&packet, bytes, sequence)?;
                if elsewhere + sequence.interned_bytes > limits::INTERNED_BYTES {
                    return Err(Limit::Interned.into());
                }
                *rest = ahead;
            }
            Ok(())
        };
        let result = run();
        self.interned_bytes = elsewhere + sequence.interned_bytes;
        result
    }
}

impl Decoded {
    pub fn reset(&mut self, chunk: u64) {
        self.batch.clear();
        self.descriptors.clear();
        self.tracks.clear();
        self.track_index.clear();
        self.loose.clear();
        (self.skipped, self.gaps, self.chunk) = (0, 0, chunk);
    }

    #[inline(always)]
    fn add_packet(
        &mut self,
        packet: &Packet,
        bytes: &[u8],
        sequence: &mut Sequence,
    ) -> Result<(), Stop> {
        if packet.compressed.is_some() {
            return Err(Limit::NestedCompression.into());
        }
        if packet.previous_dropped {
            self.gaps += u64::from(sequence.intact);
            sequence.intact = false;
        }
        if packet.flags & packet::STATE_CLEARED != 0 {
            sequence.clear();
        }
        if !sequence.intact && packet.flags & packet::NEEDS_STATE != 0 {
            self.skipped += u64::from(packet.event.is_some());
            return Ok(());
        }
        let sets_clock = packet.sets_state && self.add_state(packet.sequence, bytes, sequence)?;
        let time = if sets_clock {
            None
        } else {
            sequence.advance(packet)
        };
        match (packet.event, time) {
            (Some(event), Some(time)) => self.add_event(event, time, packet.sequence, sequence)?,
            (Some(_), None) => self.skipped += 1,
            (None, Some(time)) if let Some(sample) = packet.sample => {
                self.add_sample(sample, time, packet.sequence, sequence)?;
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Returns whether the packet is a clock snapshot, whose own timestamp moves no clock.
    #[inline(never)]
    fn add_state(&mut self, id: u32, bytes: &[u8], sequence: &mut Sequence) -> Result<bool, Stop> {
        let (mut fields, mut sets_clock) = (Fields(bytes), false);
        while let Some(tag) = fields.next_tag()? {
            match tag {
                packet::INTERNED_DATA => {
                    sequence.intern(&InternedData::parse_from_bytes(fields.bytes()?)?)
                }
                packet::DEFAULTS => {
                    sequence.set_defaults(&TracePacketDefaults::parse_from_bytes(fields.bytes()?)?)
                }
                packet::CLOCK_SNAPSHOT => {
                    sequence.set_clock(&ClockSnapshot::parse_from_bytes(fields.bytes()?)?);
                    sets_clock = true;
                }
                packet::TRACK_DESCRIPTOR => {
                    self.descriptors
                        .push((id, TrackDescriptor::parse_from_bytes(fields.bytes()?)?));
                }
                _ => fields.skip(tag)?,
            }
        }
        Ok(sets_clock)
    }

    #[inline(always)]
    fn add_event(
        &mut self,
        bytes: &[u8],
        time: u64,
        id: u32,
        sequence: &mut Sequence,
    ) -> Result<(), Malformed> {
        let (batch, chunk) = (&mut self.batch, self.chunk);
        let (args, flows) = (batch.args.len(), batch.flows.len());
        let (mut kind, mut uuid, mut continued) = (0, sequence.default_track, false);
        let (mut category, mut name) = (Span::default(), Span::default());
        let mut fields = Fields(bytes);
        while let Some(tag) = fields.next_tag()? {
            match tag {
                event::ARGUMENT => {
                    if let (name, Some(value)) = argument(fields.bytes()?, sequence, chunk, batch)?
                    {
                        continued |= &batch.text.as_bytes()[name.range()] == b"continued";
                        batch.args.push((name, value));
                    }
                }
                event::TYPE => kind = fields.varint()?,
                event::TRACK => uuid = fields.varint()?,
                event::CATEGORY_IID => {
                    category = sequence.categories.get(fields.varint()?, chunk, batch)
                }
                event::NAME_IID => name = sequence.names.get(fields.varint()?, chunk, batch),
                event::CATEGORY => category = inline_text(fields.bytes()?, batch),
                event::NAME => name = inline_text(fields.bytes()?, batch),
                event::COUNTER => batch
                    .args
                    .push((Span::default(), Value::Int(fields.varint()? as i64))),
                event::DOUBLE_COUNTER => batch.args.push((
                    Span::default(),
                    Value::Double(f64::from_bits(fields.fixed64()?)),
                )),
                event::FLOW | event::TERMINATING_FLOW => {
                    batch.flows.push(Flow {
                        id: fields.fixed64()?,
                        terminates: tag == event::TERMINATING_FLOW,
                    });
                }
                _ => fields.skip(tag)?,
            }
        }
        let kind = match kind {
            1 => Kind::Begin,
            2 => Kind::End,
            3 => Kind::Instant,
            4 => Kind::Counter,
            _ => return Ok(()),
        };
        let (args, flows) = (
            Span::new(args, batch.args.len()),
            Span::new(flows, batch.flows.len()),
        );
        let (track, batch) = (self.use_track(uuid, id, time), &mut self.batch);
        let index = batch.records.len();
        batch.records.push(Record {
            kind,
            time,
            track,
            partner: None,
            category,
            name,
            args,
            flows,
        });

        let used = &mut self.tracks[track as usize];
        match kind {
            Kind::Begin if !continued || !used.open.is_empty() => used.open.push(index),
            Kind::End if let Some(begin) = used.open.pop() => batch.join(begin, index),
            Kind::Counter => {}
            _ => self.loose.push(index),
        }
        Ok(())
    }

    /// The track's index in this chunk.
    #[inline(always)]
    fn use_track(&mut self, uuid: u64, sequence: u32, time: u64) -> u32 {
        let track = *self.track_index.entry(uuid).or_insert_with(|| {
            self.tracks.push(TrackUse {
                uuid,
                sequence,
                first_time: time,
                last_time: time,
                open: Vec::new(),
            });
            self.tracks.len() as u32 - 1
        });
        let used = &mut self.tracks[track as usize];
        used.first_time = used.first_time.min(time);
        used.last_time = used.last_time.max(time);
        track
    }

    /// A sample names a thread and no track, so its thread gets a track that is in no file.
    #[inline(never)]
    fn add_sample(
        &mut self,
        bytes: &[u8],
        time: u64,
        id: u32,
        sequence: &Sequence,
    ) -> Result<(), Stop> {
        let sample = PerfSample::parse_from_bytes(bytes)?;
        let Some(stack) = sequence.stacks.get(sample.callstack_iid()) else {
            return Ok(());
        };
        let uuid = !(u64::from(id) << 32 | u64::from(sample.tid()));
        if !self.track_index.contains_key(&uuid) {
            let mut descriptor = TrackDescriptor {
                uuid: Some(uuid),
                ..Default::default()
            };
            let thread = descriptor.thread.mut_or_insert_default();
            thread.set_pid(sample.pid() as i32);
            thread.set_tid(sample.tid().into());
            self.descriptors.push((id, descriptor));
        }
        let (track, batch) = (self.use_track(uuid, id, time), &mut self.batch);
        let record = Record {
            kind: Kind::Instant,
            time,
            track,
            partner: None,
            category: batch.add_text(SAMPLE),
            name: inline_text(stack.last().map_or(&[], |frame| &frame.function), batch),
            args: Span::default(),
            flows: Span::default(),
        };
        batch.stacks.push((batch.records.len(), stack.clone()));
        batch.records.push(record);
        Ok(())
    }
}

/// An argument's name and value. Lists and dictionaries, which only foreign events have, get none.
#[inline(always)]
fn argument(
    bytes: &[u8],
    sequence: &mut Sequence,
    chunk: u64,
    batch: &mut Batch,
) -> Result<(Span, Option<Value<Span>>), Malformed> {
    let (mut name, mut value, mut fields) = (Span::default(), None, Fields(bytes));
    while let Some(tag) = fields.next_tag()? {
        match tag {
            argument::NAME_IID => name = sequence.arg_names.get(fields.varint()?, chunk, batch),
            argument::UINT => value = Some(Value::Uint(fields.varint()?)),
            argument::POINTER => value = Some(Value::Pointer(fields.varint()?)),
            argument::INT => value = Some(Value::Int(fields.varint()? as i64)),
            argument::BOOL => value = Some(Value::Bool(fields.varint()? != 0)),
            argument::DOUBLE => value = Some(Value::Double(f64::from_bits(fields.fixed64()?))),
            argument::TEXT_IID => {
                value = Some(Value::Text(sequence.texts.get(
                    fields.varint()?,
                    chunk,
                    batch,
                )))
            }
            argument::TEXT => value = Some(Value::Text(inline_text(fields.bytes()?, batch))),
            argument::NAME => name = inline_text(fields.bytes()?, batch),
            _ => fields.skip(tag)?,
        }
    }
    Ok((name, value))
}

fn inline_text(bytes: &[u8], batch: &mut Batch) -> Span {
    batch.add_text(&String::from_utf8_lossy(bytes))
}
