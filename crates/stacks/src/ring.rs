//! The buffer through which the kernel hands over one CPU's perf records.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, mem::offset_of, ops::Range, slice};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

const CONTROL_PAGE: usize = 4096;
const HEAD: usize = offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail);

/// Positions count bytes since the start. The kernel leaves those from tail to head alone.
pub struct Ring {
    map: MmapRaw,
    pub owner: OwnedFd,
}

impl Ring {
    /// `bytes` is a power of two.
    pub fn new(owner: OwnedFd, bytes: usize) -> io::Result<Self> {
        let map = MmapOptions::new()
            .len(CONTROL_PAGE + bytes)
            .map_raw(owner.as_raw_fd())?;
        Ok(Self { map, owner })
    }

    fn cursor(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both cursors are aligned words in the control page.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    pub fn unread(&self) -> Range<u64> {
        self.cursor(TAIL).load(Ordering::Relaxed)..self.cursor(HEAD).load(Ordering::Acquire)
    }

    pub fn release(&mut self, position: u64) {
        self.cursor(TAIL).store(position, Ordering::Release);
    }

    /// Some unread bytes. They are copied to `scratch` only if they wrap round.
    pub fn bytes<'a>(&'a self, position: u64, length: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let unread = self.unread();
        assert!(unread.start <= position && position + length as u64 <= unread.end);
        let size = self.map.len() - CONTROL_PAGE;
        let start = position as usize % size;
        // SAFETY: the parts are in the mapping, and stay unread until `release` takes `&mut self`.
        let part = |start, length| unsafe {
            slice::from_raw_parts(self.map.as_ptr().add(CONTROL_PAGE + start), length)
        };
        if start + length <= size {
            return part(start, length);
        }
        scratch.clear();
        scratch.extend_from_slice(part(start, size - start));
        scratch.extend_from_slice(part(0, start + length - size));
        scratch
    }
}
