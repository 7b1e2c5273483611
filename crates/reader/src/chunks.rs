//! Cuts a file into chunks: one compressed packet, or a run of plain packets within an epoch.

use crate::error::{Error, Flaw, Stop};
use crate::files::TraceFile;
use crate::limits::{self, Limit};
use crate::wire::{self, Fields, Packet};
use flate2::{Decompress, FlushDecompress, Status};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

/// Small enough that a chunk's events stay in the processor's cache.
const PLAIN_CHUNK_BYTES: usize = 256 << 10;
/// Holds a packet's tag and length, and the tag and length of its first field.
const HEADER_BYTES: usize = 32;

pub(crate) struct Chunk {
    pub offset: u64,
    /// Whole packets, as stored.
    pub bytes: Vec<u8>,
    /// Why nothing can be read here. Then there are no bytes.
    pub stop: Option<Stop>,
}

pub(crate) struct Chunks<'a> {
    source: &'a TraceFile,
    file: File,
    offset: u64,
    done: bool,
}

struct Header {
    /// Of the whole packet, this header included.
    bytes: usize,
    compressed: bool,
}

impl<'a> Chunks<'a> {
    pub fn open(source: &'a TraceFile) -> Result<Self, Error> {
        let file = File::open(&source.path).map_err(Error::io(&source.path))?;
        Ok(Self {
            source,
            file,
            offset: 0,
            done: false,
        })
    }

    pub fn next(&mut self) -> Result<Option<Chunk>, Error> {
        if self.done {
            return Ok(None);
        }
        let offset = self.offset;
        let header = match self.header(offset)? {
            Ok(header) => header,
            Err(stop) => {
                self.done = true;
                return Ok(Some(Chunk {
                    offset,
                    bytes: Vec::new(),
                    stop: Some(stop),
                }));
            }
        };
        let ahead = if header.compressed {
            0
        } else {
            PLAIN_CHUNK_BYTES
        };
        let mut bytes = self.read(offset, header.bytes + ahead)?;
        bytes.truncate(header.bytes + plain_run(&bytes[header.bytes..]));
        self.offset += bytes.len() as u64;
        self.done = self.offset == self.source.bytes;
        Ok(Some(Chunk {
            offset,
            bytes,
            stop: None,
        }))
    }

    /// Moves on to the last epoch, reading little but packet headers. With plain packets there are
    /// too many of those, and it gives up and stays at the end.
    pub fn skip_to_last_epoch(&mut self) -> Result<(), Error> {
        let mut starts = Vec::new();
        let mut offset = self.offset;
        while let Ok(header) = self.header(offset)? {
            if !header.compressed {
                self.done = true;
                return Ok(());
            }
            starts.push((offset, header.bytes));
            offset += header.bytes as u64;
        }
        for (offset, bytes) in starts.into_iter().rev() {
            if compressed_starts_epoch(&self.read(offset, bytes)?) {
                self.offset = offset;
                break;
            }
        }
        Ok(())
    }

    fn header(&self, offset: u64) -> Result<Result<Header, Stop>, Error> {
        let head = self.read(offset, HEADER_BYTES)?;
        let mut fields = Fields(&head);
        let flaw = match (fields.next_tag(), fields.varint()) {
            (Ok(None), _) => Flaw::Empty,
            (Ok(Some(wire::PACKET)), Ok(length)) => {
                let bytes = length.saturating_add((head.len() - fields.0.len()) as u64);
                if bytes > self.source.bytes - offset {
                    Flaw::CutOff
                } else if bytes > limits::PACKET_BYTES as u64 {
                    return Ok(Err(Limit::Packet.into()));
                } else {
                    let compressed = matches!(fields.varint(), Ok(wire::packet::COMPRESSED));
                    return Ok(Ok(Header {
                        bytes: bytes as usize,
                        compressed,
                    }));
                }
            }
            (Ok(Some(wire::PACKET)), Err(_)) if head.len() < HEADER_BYTES => Flaw::CutOff,
            _ => Flaw::Malformed,
        };
        Ok(Err(Stop::Flaw(flaw)))
    }

    fn read(&self, offset: u64, at_most: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; at_most.min((self.source.bytes - offset) as usize)];
        self.file
            .read_exact_at(&mut bytes, offset)
            .map_err(Error::io(&self.source.path))?;
        Ok(bytes)
    }
}

/// The length of the leading packets that are whole and plain, and start no epoch.
fn plain_run(bytes: &[u8]) -> usize {
    let mut fields = Fields(bytes);
    loop {
        let length = bytes.len() - fields.0.len();
        match fields.next_packet().ok().flatten().map(Packet::parse) {
            Some(Ok(packet)) if packet.compressed.is_none() && !packet.starts_epoch() => {}
            _ => return length,
        }
    }
}

fn first_packet(packets: &[u8]) -> Option<Packet<'_>> {
    Packet::parse(Fields(packets).next_packet().ok()??).ok()
}

pub(crate) fn starts_epoch(packets: &[u8]) -> bool {
    first_packet(packets).is_some_and(|packet| packet.starts_epoch())
}

fn compressed_starts_epoch(stored: &[u8]) -> bool {
    let Some(compressed) = first_packet(stored).and_then(|packet| packet.compressed) else {
        return false;
    };
    let mut head = Vec::new();
    let inflated = flate2::bufread::ZlibDecoder::new(compressed)
        .take(16 << 10)
        .read_to_end(&mut head);
    inflated.is_ok() && starts_epoch(&head)
}

/// One thread's buffer for inflated packets.
pub(crate) struct Inflater {
    stream: Decompress,
    buffer: Vec<u8>,
}

impl Inflater {
    pub fn new() -> Self {
        Self {
            stream: Decompress::new(true),
            buffer: vec![0; 1 << 20],
        }
    }

    /// The packets in a compressed chunk, or `None` for a plain one.
    pub fn inflate(&mut self, stored: &[u8]) -> Result<Option<&[u8]>, Stop> {
        let Some(compressed) = first_packet(stored).and_then(|packet| packet.compressed) else {
            return Ok(None);
        };
        self.stream.reset(true);
        loop {
            let input = &compressed[self.stream.total_in() as usize..];
            let output = &mut self.buffer[self.stream.total_out() as usize..];
            let status = self.stream.decompress(input, output, FlushDecompress::None);
            let length = self.stream.total_out() as usize;
            match status {
                Ok(Status::StreamEnd) => return Ok(Some(&self.buffer[..length])),
                Ok(_) if length >= limits::PACKET_BYTES => return Err(Limit::Packet.into()),
                Ok(_) if length == self.buffer.len() => self.buffer.resize(2 * length, 0),
                _ => return Err(Stop::Flaw(Flaw::Malformed)),
            }
        }
    }
}
