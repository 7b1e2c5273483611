//! The `cxx` bridge to the Perfetto SDK, whose builders make every packet.

pub mod ffi;
pub mod service;

/// Packets of one sequence, framed as the fields of a `Trace`. Each starts with the sequence id.
pub struct Packets {
    buffer: Vec<u8>,
    length: usize,
    sequence: u32,
}

impl Packets {
    pub fn new(sequence: u32) -> Self {
        Self {
            buffer: vec![0; 1 << 19],
            length: 0,
            sequence,
        }
    }

    /// Appends what one of the bridge's `write_` functions builds.
    pub fn append(&mut self, write: impl Fn(ffi::Target) -> usize) {
        loop {
            let written = write(ffi::Target {
                bytes: &mut self.buffer[self.length..],
                sequence: self.sequence,
            });
            if written > 0 {
                self.length += written;
                return;
            }
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }
}
