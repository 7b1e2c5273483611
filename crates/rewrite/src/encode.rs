//! Encodes events as compressed packets that need nothing before them, so any thread can.

use crate::clocks::Clock;
use crate::stacks::Stacks;
use foldhash::{HashMap, HashSet};
use libdeflater::{CompressionLvl, Compressor};
use protobuf::Message;
use rocsys_reader::proto::{
    InternedData, InternedText, PerfSample, ThreadDescriptor, TrackDescriptor,
};
use rocsys_reader::wire::{self, argument, event, packet};
use rocsys_reader::{Flow, Kind, Process, Stack, Track, Value};

/// Perfetto's tools take compressed packets of up to 512 KB.
const CHUNK_BYTES: usize = 384 << 10;

/// How a process appears in the output.
pub struct Identity {
    pub process: Process,
    pub pid: i32,
    pub sequence: u32,
    pub clock: Clock,
}

impl Identity {
    /// The main thread's id follows the pid.
    fn tid(&self, thread: &ThreadDescriptor) -> i64 {
        if thread.tid() == i64::from(thread.pid()) {
            self.pid.into()
        } else {
            thread.tid()
        }
    }
}

/// An event but for its arguments. Its time is on its own host's clock.
pub struct Head<'a> {
    pub kind: Kind,
    pub time: u64,
    pub track: &'a Track,
    pub category: &'a str,
    pub name: &'a str,
    /// Makes it a sample.
    pub stack: Option<&'a Stack>,
}

#[derive(Default)]
struct Epoch {
    sequence: u32,
    described: HashSet<usize>,
    default_track: u64,
    /// Categories, names, arguments' names and texts.
    interned: [HashMap<Box<str>, u64>; 4],
    stacks: Stacks,
}

#[derive(Default)]
pub struct Encoder {
    epoch: Epoch,
    fresh: Option<InternedData>,
    event: Vec<u8>,
    argument: Vec<u8>,
    packet: Vec<u8>,
    chunk: Vec<u8>,
    compressed: Vec<u8>,
}

#[inline]
fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn number(out: &mut Vec<u8>, tag: u64, value: u64) {
    varint(out, tag);
    varint(out, value);
}

#[inline]
fn fixed(out: &mut Vec<u8>, tag: u64, value: u64) {
    varint(out, tag);
    out.extend(value.to_le_bytes());
}

#[inline]
pub fn nested(out: &mut Vec<u8>, tag: u64, bytes: &[u8]) {
    number(out, tag, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub fn encoded(message: &impl Message) -> Vec<u8> {
    message.write_to_bytes().expect("no field is required")
}

impl Encoder {
    pub fn add<'a>(
        &mut self,
        owner: &Identity,
        head: Head,
        args: impl Iterator<Item = (&'a str, Value<&'a str>)>,
        flows: impl Iterator<Item = Flow>,
    ) {
        if self.epoch.sequence != owner.sequence {
            self.start_epoch(owner, head.stack.is_none().then_some(head.track));
        }
        if let Some(stack) = head.stack {
            let mut sample = PerfSample::new();
            sample.set_pid(owner.pid as u32);
            sample.set_tid(owner.tid(&head.track.descriptor.thread) as u32);
            sample.set_callstack_iid(self.epoch.stacks.intern(stack, &mut self.fresh));
            nested(&mut self.packet, packet::SAMPLE, &encoded(&sample));
            return self.end_event(owner.clock.map(head.time));
        }
        let uuid = head.track.descriptor.uuid();
        self.event.clear();
        number(&mut self.event, event::TYPE, head.kind as u64);
        if uuid != self.epoch.default_track {
            self.describe(owner, head.track);
            number(&mut self.event, event::TRACK, uuid);
        }
        for (table, tag, text) in [
            (0, event::CATEGORY_IID, head.category),
            (1, event::NAME_IID, head.name),
        ] {
            if !text.is_empty() {
                let iid = self.intern(table, text);
                number(&mut self.event, tag, iid);
            }
        }
        for (name, value) in args {
            match (head.kind, name, value) {
                (Kind::Counter, "", Value::Int(value)) => {
                    number(&mut self.event, event::COUNTER, value as u64)
                }
                (Kind::Counter, "", Value::Double(value)) => {
                    fixed(&mut self.event, event::DOUBLE_COUNTER, value.to_bits())
                }
                _ => self.add_argument(name, value),
            }
        }
        for flow in flows {
            fixed(
                &mut self.event,
                if flow.terminates {
                    event::TERMINATING_FLOW
                } else {
                    event::FLOW
                },
                flow.id,
            );
        }
        nested(&mut self.packet, packet::TRACK_EVENT, &self.event);
        self.end_event(owner.clock.map(head.time));
    }

    #[inline]
    fn end_event(&mut self, time: u64) {
        number(&mut self.packet, packet::TIMESTAMP, time);
        if let Some(fresh) = self.fresh.take() {
            nested(&mut self.packet, packet::INTERNED_DATA, &encoded(&fresh));
        }
        self.end_packet(packet::NEEDS_STATE);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.compress();
        self.compressed
    }

    fn add_argument(&mut self, name: &str, value: Value<&str>) {
        let (name, value) = (
            self.intern(2, name),
            value.map_text(|text| self.intern(3, text)),
        );
        let out = &mut self.argument;
        out.clear();
        number(out, argument::NAME_IID, name);
        match value {
            Value::Bool(value) => number(out, argument::BOOL, value.into()),
            Value::Uint(value) => number(out, argument::UINT, value),
            Value::Int(value) => number(out, argument::INT, value as u64),
            Value::Double(value) => fixed(out, argument::DOUBLE, value.to_bits()),
            Value::Pointer(value) => number(out, argument::POINTER, value),
            Value::Text(iid) => number(out, argument::TEXT_IID, iid),
        }
        nested(&mut self.event, event::ARGUMENT, out);
    }

    #[inline]
    fn intern(&mut self, table: usize, text: &str) -> u64 {
        let known = &mut self.epoch.interned[table];
        if let Some(iid) = known.get(text) {
            return *iid;
        }
        let (iid, fresh) = (known.len() as u64 + 1, self.fresh.get_or_insert_default());
        known.insert(text.into(), iid);
        let lists = [
            &mut fresh.event_categories,
            &mut fresh.event_names,
            &mut fresh.debug_annotation_names,
            &mut fresh.debug_annotation_string_values,
        ];
        lists[table].push(InternedText {
            iid: Some(iid),
            text: Some(text.into()),
            ..Default::default()
        });
        iid
    }

    fn start_epoch(&mut self, owner: &Identity, track: Option<&Track>) {
        let default_track = track.map_or(owner.process.uuid, |track| track.descriptor.uuid());
        self.epoch = Epoch {
            sequence: owner.sequence,
            default_track,
            ..Epoch::default()
        };
        let mut defaults = rocsys_reader::proto::TracePacketDefaults::new();
        defaults
            .track_event_defaults
            .mut_or_insert_default()
            .set_track_uuid(default_track);
        nested(&mut self.packet, packet::DEFAULTS, &encoded(&defaults));
        self.end_packet(packet::STATE_CLEARED);
        // A thread's track has no parent that would bring the process with it.
        if owner.process.uuid != 0 {
            let mut root = TrackDescriptor {
                uuid: Some(owner.process.uuid),
                ..Default::default()
            };
            root.process.mut_or_insert_default();
            // The trace processor numbers processes as it meets them in time. This makes that file order.
            number(&mut self.packet, packet::TIMESTAMP, 1);
            self.add_descriptor(owner, root);
        }
        if let Some(track) = track {
            self.describe(owner, track);
        }
    }

    fn describe(&mut self, owner: &Identity, track: &Track) {
        if self.epoch.described.insert(track.index) {
            if let Some(parent) = &track.parent {
                self.describe(owner, parent);
            }
            self.add_descriptor(owner, track.descriptor.clone());
        }
    }

    fn add_descriptor(&mut self, owner: &Identity, mut descriptor: TrackDescriptor) {
        if let Some(process) = descriptor.process.as_mut() {
            process.set_pid(owner.pid);
            process.set_process_name(owner.process.name.clone().into());
        }
        if let Some(thread) = descriptor.thread.as_mut()
            && owner.process.uuid != 0
        {
            thread.set_tid(owner.tid(thread));
            thread.set_pid(owner.pid);
        }
        nested(
            &mut self.packet,
            packet::TRACK_DESCRIPTOR,
            &encoded(&descriptor),
        );
        self.end_packet(packet::NEEDS_STATE);
    }

    #[inline]
    fn end_packet(&mut self, flags: u32) {
        number(
            &mut self.packet,
            packet::SEQUENCE,
            self.epoch.sequence.into(),
        );
        number(&mut self.packet, packet::FLAGS, flags.into());
        nested(&mut self.chunk, wire::PACKET, &self.packet);
        self.packet.clear();
        if self.chunk.len() >= CHUNK_BYTES {
            self.compress();
        }
    }

    fn compress(&mut self) {
        if self.chunk.is_empty() {
            return;
        }
        let mut compressor = Compressor::new(CompressionLvl::new(1).expect("a valid level"));
        let mut deflated = vec![0; compressor.zlib_compress_bound(self.chunk.len())];
        let length = compressor
            .zlib_compress(&self.chunk, &mut deflated)
            .expect("room for the bound");
        self.chunk.clear();
        nested(&mut self.chunk, packet::COMPRESSED, &deflated[..length]);
        nested(&mut self.compressed, wire::PACKET, &self.chunk);
        self.chunk.clear();
    }
}
