//! A ring's memory: a mapped file, so that its records outlive a killed process.
//!
//! The first page holds the [`Header`], and the words follow it.

use std::{
    arch::asm,
    fs::{self, File},
    io,
    marker::PhantomData,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    ptr::NonNull,
    slice,
    sync::atomic::{AtomicU64, Ordering},
};

use crossbeam::utils::CachePadded;
use memmap2::MmapMut;
use rustix::fs::{FallocateFlags, fallocate};

use super::cursors::{Consumer, Cursor, Memory};

/// A lap later, a line is in the cache of the writer's core. Asking for it this early hides the wait.
const PREFETCH_WORDS: usize = 128;
const LINE_WORDS: usize = 8;
const HEADER_BYTES: usize = 4096;

#[repr(C)]
struct Header {
    head: CachePadded<AtomicU64>,
    tail: CachePadded<AtomicU64>,
    /// Events that did not fit.
    dropped: AtomicU64,
}

const _: () = assert!(size_of::<Header>() == 384, "part of the recovery format");

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    header: &'a Header,
    words: NonNull<u64>,
    capacity: u64,
    mapping: PhantomData<&'a mut [u8]>,
}

// SAFETY: the header is atomic, and the cursors' protocol gives each word one user at a time.
unsafe impl Send for Ring<'_> {}
// SAFETY: as above.
unsafe impl Sync for Ring<'_> {}

impl Ring<'static> {
    /// A new ring, which is never unmapped. Without room for it at `path` it is plain memory,
    /// and cannot be recovered.
    pub(super) fn create(path: Option<&Path>, bytes: usize) -> io::Result<(Self, bool)> {
        let size = HEADER_BYTES + bytes;
        let in_file = path.and_then(|path| map_new_file(path, size).ok());
        let recoverable = in_file.is_some();
        let mapping = in_file.map_or_else(|| MmapMut::map_anon(size), Ok)?;
        let ring = Ring::over(Box::leak(Box::new(mapping)));
        Ok((ring.expect("the size is a power of two"), recoverable))
    }
}

fn map_new_file(path: &Path, size: usize) -> io::Result<MmapMut> {
    crate::os::check_file_size(size)?;
    let mut options = File::options();
    options.read(true).write(true).create_new(true).mode(0o600);
    let file = options.open(path)?;
    // A store into a hole of a full file system would raise SIGBUS.
    fallocate(&file, FallocateFlags::empty(), 0, size as u64).inspect_err(|_| {
        let _ = fs::remove_file(path);
    })?;
    // SAFETY: the file is new, in a folder that only its owner can enter.
    unsafe { MmapMut::map_mut(&file) }
}

impl<'a> Ring<'a> {
    fn over(mapping: &'a mut MmapMut) -> Option<Self> {
        let bytes = mapping.len().checked_sub(HEADER_BYTES)?;
        if !bytes.is_power_of_two() || bytes < 8 {
            return None;
        }
        let start = NonNull::new(mapping.as_mut_ptr())?;
        // SAFETY: the mapping is page-aligned and longer than the header, for which any bytes do.
        let (header, words) = unsafe { (start.cast().as_ref(), start.add(HEADER_BYTES).cast()) };
        Some(Self {
            header,
            words,
            capacity: bytes as u64 / 8,
            mapping: PhantomData,
        })
    }

    pub fn words(&self) -> u64 {
        self.capacity
    }

    pub fn dropped(&self) -> u64 {
        self.header.dropped.load(Ordering::Relaxed)
    }

    pub(super) fn count_dropped(&self) {
        self.header.dropped.fetch_add(1, Ordering::Relaxed);
    }
}

impl Cursor for AtomicU64 {
    #[inline(always)]
    fn load(&self, ordering: Ordering) -> u64 {
        self.load(ordering)
    }

    #[inline(always)]
    fn store(&self, position: u64, ordering: Ordering) {
        self.store(position, ordering);
    }
}

#[inline(always)]
fn prefetch_for_writing(word: *const u64) {
    // SAFETY: a prefetch changes no memory, and does not fault at any address.
    unsafe { asm!("prefetchw [{}]", in(reg) word, options(nostack, preserves_flags, readonly)) };
}

impl Memory for Ring<'_> {
    #[inline(always)]
    fn capacity(&self) -> u64 {
        self.capacity
    }

    #[inline(always)]
    fn head(&self) -> &impl Cursor {
        &*self.header.head
    }

    fn tail(&self) -> &impl Cursor {
        &*self.header.tail
    }

    #[inline(always)]
    unsafe fn write(&self, at: usize, words: usize, fill: impl FnOnce(&mut [u64])) {
        let ahead = self.words.as_ptr().wrapping_add(at + PREFETCH_WORDS);
        prefetch_for_writing(ahead);
        for line in 1..words.div_ceil(LINE_WORDS) {
            prefetch_for_writing(ahead.wrapping_add(line * LINE_WORDS));
        }
        // SAFETY: the caller vouches for the bounds and for being alone.
        fill(unsafe { slice::from_raw_parts_mut(self.words.add(at).as_ptr(), words) });
    }

    unsafe fn read(&self, at: usize, words: usize) -> &[u64] {
        // SAFETY: the caller vouches for the bounds and that nobody writes.
        unsafe { slice::from_raw_parts(self.words.add(at).as_ptr(), words) }
    }
}

/// A private copy of a ring that a dead process left.
pub struct RingFile(MmapMut);

impl RingFile {
    pub fn name(index: usize) -> String {
        format!("ring-{index}")
    }

    /// `None` if there is no such file, or its process died while making it.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        if bytes.is_empty() {
            return Ok(None);
        }
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(&bytes);
        Ok(Some(Self(copy)))
    }

    /// `None` if it is damaged, or does not hold `position`.
    pub fn consumer(&mut self, position: u64) -> Option<Consumer<Ring<'_>>> {
        // SAFETY: a copy has no producer, and the borrow allows one consumer.
        unsafe { Consumer::new(Ring::over(&mut self.0)?, position) }
    }
}
