//! Deflates a chunk into one `compressed_packets` packet.

use std::io;

use flate2::{Compress, Compression, FlushCompress, Status};

use crate::bridge::{Packets, ffi};

pub struct Deflater {
    stream: Compress,
    deflated: Vec<u8>,
    wrapper: Packets,
}

impl Deflater {
    pub fn new(sequence: u32) -> Self {
        Self {
            stream: Compress::new(Compression::fast(), true),
            deflated: Vec::new(),
            wrapper: Packets::new(sequence),
        }
    }

    /// One packet that holds all of `packets`.
    pub fn wrap(&mut self, packets: &[u8]) -> io::Result<&[u8]> {
        self.stream.reset();
        // The fixed codes of this level take nine bits for a byte at worst.
        let bound = packets.len() + packets.len() / 4 + 64;
        self.deflated.resize(bound.max(self.deflated.len()), 0);
        let status = self
            .stream
            .compress(packets, &mut self.deflated, FlushCompress::Finish)?;
        if status != Status::StreamEnd {
            return Err(io::ErrorKind::WriteZero.into());
        }
        let deflated = &self.deflated[..self.stream.total_out() as usize];
        self.wrapper.clear();
        self.wrapper
            .append(|to| ffi::write_compressed(to, deflated));
        Ok(self.wrapper.bytes())
    }
}
