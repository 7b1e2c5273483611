//! The device's access to the process's memory.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};
use std::{ptr, slice};

/// Permission to follow addresses. A bad one crashes the process, as a GPU's memory fault does.
#[derive(Clone, Copy)]
pub struct Bus(());

impl Bus {
    /// # Safety
    /// Each address given to the bus is one that the runtime gave the GPU for that access: mapped,
    /// aligned for its type, and not written by others unless through atomics.
    pub unsafe fn new() -> Self {
        Self(())
    }

    pub fn atomic_u16(&self, address: u64) -> &AtomicU16 {
        // SAFETY: by the contract of `new`.
        unsafe { AtomicU16::from_ptr(address as *mut u16) }
    }

    pub fn atomic_u32(&self, address: u64) -> &AtomicU32 {
        // SAFETY: by the contract of `new`.
        unsafe { AtomicU32::from_ptr(address as *mut u32) }
    }

    pub fn atomic_u64(&self, address: u64) -> &AtomicU64 {
        // SAFETY: by the contract of `new`.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }

    pub fn bytes(&self, address: u64, count: u64) -> &[u8] {
        // SAFETY: by the contract of `new`.
        unsafe { slice::from_raw_parts(address as *const u8, count as usize) }
    }

    fn read<const N: usize>(&self, address: u64) -> [u8; N] {
        // SAFETY: by the contract of `new`.
        unsafe { ptr::read(address as *const [u8; N]) }
    }

    pub fn u16(&self, address: u64) -> u16 {
        u16::from_le_bytes(self.read(address))
    }

    pub fn u32(&self, address: u64) -> u32 {
        u32::from_le_bytes(self.read(address))
    }

    pub fn u64(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.read(address))
    }

    pub fn copy(&self, from: u64, to: u64, bytes: u64) {
        // SAFETY: by the contract of `new`.
        unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes as usize) }
    }

    /// Repeats `pattern` over exactly `bytes` bytes.
    pub fn fill(&self, to: u64, bytes: u64, pattern: &[u8]) {
        let mut done = bytes.min(pattern.len() as u64);
        self.copy(pattern.as_ptr() as u64, to, done);
        while 0 < done && done < bytes {
            let more = done.min(bytes - done);
            self.copy(to, to + done, more);
            done += more;
        }
    }
}

#[cfg(test)]
impl Bus {
    pub fn for_test() -> Self {
        // SAFETY: tests pass only the addresses of their own buffers.
        unsafe { Self::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_stops_in_mid_pattern() {
        let mut buffer = *b"...........";
        Bus::for_test().fill(buffer.as_mut_ptr() as u64 + 1, 8, b"abc");
        assert_eq!(&buffer, b".abcabcab..");
    }
}
