//! Protobuf's wire format, for the fields that every event has.
//!
//! Events are decoded in place, because generated messages allocate for each argument. Everything
//! that is rare goes through [`crate::proto`], and the tests encode events with it.

#[derive(Debug)]
pub(crate) struct Malformed;

const fn varint(field: u64) -> u64 {
    field << 3
}
const fn fixed64(field: u64) -> u64 {
    field << 3 | 1
}
const fn bytes(field: u64) -> u64 {
    field << 3 | 2
}

/// The tag of `Trace.packet`.
pub const PACKET: u64 = bytes(1);

/// Tags and values of `TracePacket`.
pub mod packet {
    use super::{bytes, varint};
    pub const TRUSTED_UID: u64 = varint(3);
    pub const CLOCK_SNAPSHOT: u64 = bytes(6);
    pub const TIMESTAMP: u64 = varint(8);
    pub const SEQUENCE: u64 = varint(10);
    pub const TRACK_EVENT: u64 = bytes(11);
    pub const INTERNED_DATA: u64 = bytes(12);
    pub const FLAGS: u64 = varint(13);
    pub const PREVIOUS_DROPPED: u64 = varint(42);
    pub const COMPRESSED: u64 = bytes(50);
    pub const CLOCK: u64 = varint(58);
    pub const DEFAULTS: u64 = bytes(59);
    pub const TRACK_DESCRIPTOR: u64 = bytes(60);
    pub const SAMPLE: u64 = bytes(66);

    pub const STATE_CLEARED: u32 = 1;
    pub const NEEDS_STATE: u32 = 2;
    pub const BOOTTIME: u32 = 6;
    pub const INCREMENTAL_CLOCK: u32 = 64;
}

/// Tags of `TrackEvent`.
pub mod event {
    use super::{bytes, fixed64, varint};
    pub const CATEGORY_IID: u64 = varint(3);
    pub const ARGUMENT: u64 = bytes(4);
    pub const TYPE: u64 = varint(9);
    pub const NAME_IID: u64 = varint(10);
    pub const TRACK: u64 = varint(11);
    pub const CATEGORY: u64 = bytes(22);
    pub const NAME: u64 = bytes(23);
    pub const COUNTER: u64 = varint(30);
    pub const DOUBLE_COUNTER: u64 = fixed64(44);
    pub const FLOW: u64 = fixed64(47);
    pub const TERMINATING_FLOW: u64 = fixed64(48);
}

/// Tags of `DebugAnnotation`.
pub mod argument {
    use super::{bytes, fixed64, varint};
    pub const NAME_IID: u64 = varint(1);
    pub const BOOL: u64 = varint(2);
    pub const UINT: u64 = varint(3);
    pub const INT: u64 = varint(4);
    pub const DOUBLE: u64 = fixed64(5);
    pub const TEXT: u64 = bytes(6);
    pub const POINTER: u64 = varint(7);
    pub const NAME: u64 = bytes(10);
    pub const TEXT_IID: u64 = varint(17);
}

/// The unread rest of a message.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn next_tag(&mut self) -> Result<Option<u64>, Malformed> {
        if self.0.is_empty() {
            Ok(None)
        } else {
            self.varint().map(Some)
        }
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        if let [byte @ 0..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        let mut value = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    #[inline(always)]
    pub fn fixed64(&mut self) -> Result<u64, Malformed> {
        let (value, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*value))
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.varint()?;
        self.take(length as usize)
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        let (value, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(value)
    }

    #[inline(always)]
    pub fn skip(&mut self, tag: u64) -> Result<(), Malformed> {
        match tag & 7 {
            _ if tag < 8 => Err(Malformed),
            0 => self.varint().map(drop),
            1 => self.take(8).map(drop),
            2 => self.bytes().map(drop),
            5 => self.take(4).map(drop),
            _ => Err(Malformed),
        }
    }

    /// The next packet of a `Trace`.
    #[inline(always)]
    pub fn next_packet(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match self.next_tag()? {
            None => Ok(None),
            Some(PACKET) => self.bytes().map(Some),
            Some(_) => Err(Malformed),
        }
    }
}

/// The fields of one `TracePacket`, with its messages still encoded.
#[derive(Default)]
pub(crate) struct Packet<'a> {
    pub sequence: u32,
    pub flags: u32,
    pub from_service: bool,
    pub previous_dropped: bool,
    pub timestamp: Option<u64>,
    pub clock: Option<u32>,
    pub event: Option<&'a [u8]>,
    pub sample: Option<&'a [u8]>,
    pub compressed: Option<&'a [u8]>,
    /// Whether it holds interned data, defaults, a clock snapshot or a track descriptor.
    pub sets_state: bool,
}

impl<'a> Packet<'a> {
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        use packet::*;
        let (mut packet, mut fields) = (Self::default(), Fields(bytes));
        while let Some(tag) = fields.next_tag()? {
            match tag {
                TIMESTAMP => packet.timestamp = Some(fields.varint()?),
                SEQUENCE => packet.sequence = fields.varint()? as u32,
                FLAGS => packet.flags = fields.varint()? as u32,
                TRACK_EVENT => packet.event = Some(fields.bytes()?),
                SAMPLE => packet.sample = Some(fields.bytes()?),
                CLOCK => packet.clock = Some(fields.varint()? as u32),
                PREVIOUS_DROPPED => packet.previous_dropped = fields.varint()? != 0,
                COMPRESSED => packet.compressed = Some(fields.bytes()?),
                _ => {
                    fields.skip(tag)?;
                    packet.from_service |= tag == TRUSTED_UID;
                    packet.sets_state |= matches!(
                        tag,
                        INTERNED_DATA | DEFAULTS | CLOCK_SNAPSHOT | TRACK_DESCRIPTOR
                    );
                }
            }
        }
        Ok(packet)
    }

    /// Whether nothing after this packet needs the state before it. A tracing service interleaves
    /// sequences, so that never holds in its recordings.
    pub fn starts_epoch(&self) -> bool {
        self.flags & packet::STATE_CLEARED != 0 && !self.from_service
    }
}
