//! The buffers that the runtime has allocated.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::Bus;

const PAGE_BYTES: u64 = 4096;

/// The doorbell pages lie below.
const FIRST_OFFSET: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Backing {
    Vram {
        gpu: usize,
    },
    System,
    /// The program's own memory, which the GPU may see at another address.
    User {
        host_address: u64,
    },
    /// Doorbells and the like, which the runtime maps itself.
    Registers,
}

struct Buffer {
    addresses: Range<u64>,
    backing: Backing,
    mapped: bool,
}

impl Buffer {
    fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

/// A buffer's handle is its offset in the memory file, and is never used again.
pub struct Memory {
    pub bus: Bus,
    file: File,
    buffers: HashMap<u64, Buffer>,
    handles_by_address: BTreeMap<u64, u64>,
    next_handle: u64,
}

impl Memory {
    pub fn new(file: File, bus: Bus) -> Self {
        Self {
            bus,
            file,
            buffers: HashMap::new(),
            handles_by_address: BTreeMap::new(),
            next_handle: FIRST_OFFSET,
        }
    }

    pub fn allocate(&mut self, address: u64, bytes: u64, backing: Backing) -> u64 {
        let handle = self.next_handle;
        self.next_handle += bytes.max(1).next_multiple_of(PAGE_BYTES);
        self.buffers.insert(
            handle,
            Buffer {
                addresses: address..address + bytes,
                backing,
                mapped: false,
            },
        );
        // At address 0 the runtime asks for memory that it will place later.
        if address != 0 {
            self.handles_by_address.insert(address, handle);
        }
        handle
    }

    /// Returns the addresses that the buffer had.
    pub fn free(&mut self, handle: u64) -> io::Result<Range<u64>> {
        let buffer = self.buffers.remove(&handle).ok_or_else(no_such_buffer)?;
        if self.handles_by_address.get(&buffer.addresses.start) == Some(&handle) {
            self.handles_by_address.remove(&buffer.addresses.start);
        }
        let release = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: this touches only the part of the file that was the buffer's.
        unsafe {
            libc::fallocate(
                self.file.as_raw_fd(),
                release,
                handle as i64,
                buffer.bytes() as i64,
            )
        };
        Ok(buffer.addresses)
    }

    /// Lets the device thread at a buffer: the runtime leaves device-only memory `PROT_NONE`.
    pub fn map(&mut self, handle: u64) -> io::Result<()> {
        let buffer = self.buffers.get_mut(&handle).ok_or_else(no_such_buffer)?;
        let in_file = matches!(buffer.backing, Backing::Vram { .. } | Backing::System);
        if in_file && !buffer.mapped && buffer.addresses.start != 0 {
            // SAFETY: the runtime has reserved these addresses for this buffer.
            let mapping = unsafe {
                libc::mmap(
                    buffer.addresses.start as *mut _,
                    buffer.bytes() as usize,
                    libc::PROT_READ | libc::PROT_WRITE,
                    libc::MAP_SHARED | libc::MAP_FIXED,
                    self.file.as_raw_fd(),
                    handle as i64,
                )
            };
            if mapping == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            buffer.mapped = true;
        }
        Ok(())
    }

    pub fn vram_bytes(&self, gpu: usize) -> u64 {
        let on_gpu = self
            .buffers
            .values()
            .filter(|buffer| buffer.backing == Backing::Vram { gpu });
        on_gpu.map(Buffer::bytes).sum()
    }

    fn buffer_at(&self, address: u64) -> Option<&Buffer> {
        let (_, handle) = self.handles_by_address.range(..=address).next_back()?;
        self.buffers
            .get(handle)
            .filter(|buffer| buffer.addresses.contains(&address))
    }

    /// Where the CPU sees what the GPU sees at `address`.
    pub fn host_address(&self, address: u64) -> u64 {
        match self.buffer_at(address) {
            Some(Buffer {
                addresses,
                backing: Backing::User { host_address },
                ..
            }) => host_address + (address - addresses.start),
            _ => address,
        }
    }

    /// The address and the contents of the buffer around `address`.
    pub fn contents_around(&self, address: u64) -> Option<(u64, &[u8])> {
        let buffer = self.buffer_at(address)?;
        let start = buffer.addresses.start;
        Some((
            start,
            self.bus.bytes(self.host_address(start), buffer.bytes()),
        ))
    }

    pub fn copy(&self, from: u64, to: u64, bytes: u64) {
        self.bus
            .copy(self.host_address(from), self.host_address(to), bytes);
    }

    pub fn fill(&self, to: u64, bytes: u64, pattern: &[u8]) {
        self.bus.fill(self.host_address(to), bytes, pattern);
    }
}

fn no_such_buffer() -> io::Error {
    io::Error::from_raw_os_error(libc::EINVAL)
}

#[cfg(test)]
impl Memory {
    pub fn for_test() -> Self {
        Self::new(tempfile::tempfile().unwrap(), Bus::for_test())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_registered_user_memory_is_translated() {
        let mut memory = Memory::for_test();
        let user = memory.allocate(
            0x1000,
            0x1000,
            Backing::User {
                host_address: 0x9000,
            },
        );
        memory.allocate(0x2000, 0x1000, Backing::System);
        assert_eq!(
            [0xfff, 0x1010, 0x2000].map(|at| memory.host_address(at)),
            [0xfff, 0x9010, 0x2000]
        );
        memory.free(user).unwrap();
        assert_eq!(memory.host_address(0x1010), 0x1010);
        assert!(memory.free(user).is_err());
    }

    #[test]
    fn vram_is_counted_per_gpu() {
        let mut memory = Memory::for_test();
        let first = memory.allocate(0x1000, 100, Backing::Vram { gpu: 1 });
        memory.allocate(0x2000, 20, Backing::Vram { gpu: 1 });
        memory.allocate(0x3000, 3, Backing::System);
        assert_eq!((memory.vram_bytes(0), memory.vram_bytes(1)), (0, 120));
        memory.free(first).unwrap();
        assert_eq!(memory.vram_bytes(1), 20);
    }
}
