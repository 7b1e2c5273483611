//! A map that threads read and add to without a lock. Keys are never removed.

use std::{
    cell::UnsafeCell,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Each level is eight times the size of the one before, and is made when that one overflows.
const LEVELS: usize = 5;
const FIRST_LEVEL_BITS: usize = 6;
const PROBES: usize = 8;
const FREE: u64 = 0;

type Level<V> = Box<[(AtomicU64, V)]>;

pub struct Map<V>([OnceLock<Level<V>>; LEVELS]);

impl<V: Default> Map<V> {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; LEVELS])
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<&V> {
        self.find::<false>(key)
    }

    /// `None` if there is no room, and then there never will be for this key.
    #[inline(always)]
    pub fn get_or_add(&self, key: u64) -> Option<&V> {
        self.find::<true>(key)
    }

    #[inline(always)]
    fn find<const ADD: bool>(&self, key: u64) -> Option<&V> {
        if key == FREE {
            return None;
        }
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for (depth, level) in self.0.iter().enumerate() {
            let bits = FIRST_LEVEL_BITS + 3 * depth;
            let slots = match ADD {
                true => level.get_or_init(|| {
                    (0..(1 << bits) + PROBES)
                        .map(|_| Default::default())
                        .collect()
                }),
                false => level.get()?,
            };
            for (owner, value) in &slots[(hash >> (64 - bits)) as usize..][..PROBES] {
                let owner = match owner.load(Relaxed) {
                    FREE if !ADD => return None,
                    FREE => owner
                        .compare_exchange(FREE, key, Relaxed, Relaxed)
                        .err()
                        .unwrap_or(key),
                    other => other,
                };
                if owner == key {
                    return Some(value);
                }
            }
        }
        None
    }
}

/// What we know of MPI's objects of one kind, by handle. MPI reuses handles, so they stay few.
pub struct Handles<T>(Map<UnsafeCell<Option<T>>>);

// SAFETY: the methods' callers keep a change apart from every other use of its handle.
unsafe impl<T: Send + Sync> Sync for Handles<T> {}

impl<T> Handles<T> {
    pub const fn new() -> Self {
        Self(Map::new())
    }

    /// # Safety
    /// The handle is not freed while the result is in use.
    #[inline(always)]
    pub unsafe fn get(&self, handle: u64) -> Option<&T> {
        // SAFETY: as the caller promises.
        unsafe { (*self.0.get(handle)?.get()).as_ref() }
    }

    /// # Safety
    /// No other thread may use the handle now, or it has never had a value.
    #[inline(always)]
    pub unsafe fn take(&self, handle: u64) -> Option<T> {
        // SAFETY: as the caller promises.
        unsafe { (*self.0.get(handle)?.get()).take() }
    }

    /// # Safety
    /// No other thread may use the handle now.
    #[inline(always)]
    pub unsafe fn put(&self, handle: u64, value: T) {
        if let Some(slot) = self.0.get_or_add(handle) {
            // SAFETY: as the caller promises.
            unsafe { *slot.get() = Some(value) };
        }
    }
}
