//! The protocol between a ring's producer and its consumer.
//!
//! Positions count words and only grow. The producer owns the words from `head` up to `tail` plus
//! the capacity, and the consumer those from `tail` up to `head`. A record never wraps: a [`SKIP`]
//! word stands for the rest of the lap. The consumer moves `tail` only when it chooses to, so what
//! it has read stays in the ring for as long as recovery needs it.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

const SKIP: u64 = 0;

pub trait Cursor {
    fn load(&self, ordering: Ordering) -> u64;
    fn store(&self, position: u64, ordering: Ordering);
}

/// Where a ring lives. It is a trait so that `loom` can watch every access.
pub trait Memory {
    /// In words; a power of two.
    fn capacity(&self) -> u64;
    fn head(&self) -> &impl Cursor;
    fn tail(&self) -> &impl Cursor;

    /// # Safety
    /// The words are within the capacity, and nobody else uses them during the call.
    unsafe fn write(&self, at: usize, words: usize, fill: impl FnOnce(&mut [u64]));

    /// # Safety
    /// The words are within the capacity, and nobody writes them while the slice lives.
    unsafe fn read(&self, at: usize, words: usize) -> &[u64];

    #[inline(always)]
    fn offset(&self, position: u64) -> u64 {
        position & (self.capacity() - 1)
    }
}

pub struct Producer<M> {
    memory: M,
    head: u64,
    /// Records up to here fit without a look at the tail.
    window_end: u64,
}

impl<M: Memory> Producer<M> {
    /// # Safety
    /// The ring has no other producer.
    pub unsafe fn new(memory: M) -> Self {
        let head = memory.head().load(Relaxed);
        Self {
            memory,
            head,
            window_end: head,
        }
    }

    pub fn memory(&self) -> &M {
        &self.memory
    }

    #[inline(always)]
    pub fn fits(&self, words: usize) -> bool {
        self.head + words as u64 <= self.window_end
    }

    /// Publishes a record, whose first word must not be 0, if it [`fits`](Self::fits).
    #[inline(always)]
    pub fn push(&mut self, words: usize, fill: impl FnOnce(&mut [u64])) -> bool {
        if !self.fits(words) {
            return false;
        }
        let at = self.memory.offset(self.head) as usize;
        // SAFETY: the window holds only words that the producer owns, and ends within the lap.
        unsafe { self.memory.write(at, words, fill) };
        self.advance(words as u64);
        true
    }

    #[inline(always)]
    fn advance(&mut self, words: u64) {
        self.head += words;
        self.memory.head().store(self.head, Release);
    }

    /// Makes `words` fit, unless the consumer has yet to free them. The window stays short, so
    /// that the caller gets to look at the backlog several times a lap.
    pub fn open_window(&mut self, words: usize) -> bool {
        let (words, capacity) = (words as u64, self.memory.capacity());
        let free_end = self.memory.tail().load(Acquire) + capacity;
        let at = self.memory.offset(self.head);
        let skipped = if at + words > capacity {
            capacity - at
        } else {
            0
        };
        if words > capacity || self.head + skipped + words > free_end {
            self.window_end = self.head;
            return false;
        }
        if skipped > 0 {
            // SAFETY: the check above shows that the rest of the lap is the producer's.
            unsafe { self.memory.write(at as usize, 1, |word| word[0] = SKIP) };
            self.advance(skipped);
        }
        let lap_end = self.head - self.memory.offset(self.head) + capacity;
        let wanted_end = self.head + words.max(capacity / 8);
        self.window_end = wanted_end.min(free_end).min(lap_end);
        true
    }

    pub fn close_window(&mut self) {
        self.window_end = self.head;
    }

    /// Words that the consumer has not freed.
    pub fn backlog(&self) -> u64 {
        self.head - self.memory.tail().load(Relaxed)
    }
}

pub struct Consumer<M> {
    memory: M,
    position: u64,
    seen_head: u64,
}

impl<M: Memory> Consumer<M> {
    /// `None` if the ring does not hold `position`.
    ///
    /// # Safety
    /// No other consumer frees words of this ring, and none at or after `position` were freed
    /// while it had a producer.
    pub unsafe fn new(memory: M, position: u64) -> Option<Self> {
        let unread = memory.head().load(Acquire).checked_sub(position)?;
        (unread <= memory.capacity()).then_some(Self {
            memory,
            position,
            seen_head: position,
        })
    }

    pub fn memory(&self) -> &M {
        &self.memory
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Takes in what has been published, and tells how many words are unread.
    pub fn look(&mut self) -> u64 {
        self.seen_head = self.memory.head().load(Acquire);
        self.seen_head - self.position
    }

    /// Unread words that start with a record; empty if there is none. They may end with the
    /// skipped rest of a lap, which starts with a 0 word.
    pub fn unread(&mut self) -> &[u64] {
        if self.until_lap_end().first() == Some(&SKIP) {
            self.advance(self.until_lap_end().len());
        }
        self.until_lap_end()
    }

    fn until_lap_end(&self) -> &[u64] {
        let at = self.memory.offset(self.position);
        let words = (self.seen_head - self.position).min(self.memory.capacity() - at);
        // SAFETY: these words are published and within the lap, and freeing them needs `&mut self`.
        unsafe { self.memory.read(at as usize, words as usize) }
    }

    pub fn advance(&mut self, words: usize) {
        self.position = (self.position + words as u64).min(self.seen_head);
    }

    /// Words that were read and not yet freed.
    pub fn held(&self) -> u64 {
        self.position - self.memory.tail().load(Relaxed)
    }

    /// Gives what was read back to the producer.
    pub fn free(&mut self) {
        self.memory.tail().store(self.position, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::UnsafeCell;

    use loom::sync::{Arc, atomic::AtomicU64};

    use super::*;

    const CAPACITY: usize = 8;

    /// Real words, with a `loom` cell beside each that reports unordered accesses.
    #[derive(Default)]
    struct Watched {
        head: AtomicU64,
        tail: AtomicU64,
        words: UnsafeCell<[u64; CAPACITY]>,
        watches: [loom::cell::UnsafeCell<()>; CAPACITY],
    }

    impl Cursor for AtomicU64 {
        fn load(&self, ordering: Ordering) -> u64 {
            self.load(ordering)
        }
        fn store(&self, position: u64, ordering: Ordering) {
            self.store(position, ordering);
        }
    }

    impl Memory for Arc<Watched> {
        fn capacity(&self) -> u64 {
            CAPACITY as u64
        }
        fn head(&self) -> &impl Cursor {
            &self.head
        }
        fn tail(&self) -> &impl Cursor {
            &self.tail
        }
        unsafe fn write(&self, at: usize, words: usize, fill: impl FnOnce(&mut [u64])) {
            for watch in &self.watches[at..][..words] {
                watch.with_mut(|_| ());
            }
            // SAFETY: the indexing above checked the bounds, and `loom` runs one thread at a time.
            fill(unsafe {
                std::slice::from_raw_parts_mut(self.words.get().cast::<u64>().add(at), words)
            });
        }
        unsafe fn read(&self, at: usize, words: usize) -> &[u64] {
            for watch in &self.watches[at..][..words] {
                watch.with(|_| ());
            }
            // SAFETY: as in `write`.
            unsafe { std::slice::from_raw_parts(self.words.get().cast::<u64>().add(at), words) }
        }
    }

    /// Each record is its length, repeated. Together they lap the ring, with a skip.
    #[test]
    fn every_interleaving_delivers_each_record_once_and_in_order() {
        const LENGTHS: [usize; 4] = [3, 2, 4, 1];
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let memory = Arc::new(Watched::default());
            // SAFETY: the ring is new, and gets one producer and one consumer.
            let (mut producer, mut consumer) = unsafe {
                let consumer = Consumer::new(memory.clone(), 0).unwrap();
                (Producer::new(memory), consumer)
            };
            let producing = loom::thread::spawn(move || {
                for length in LENGTHS {
                    while !producer.push(length, |words| words.fill(length as u64)) {
                        if !producer.open_window(length) {
                            loom::thread::yield_now();
                        }
                    }
                }
            });
            for length in LENGTHS {
                while consumer.unread().is_empty() {
                    if consumer.look() == 0 {
                        loom::thread::yield_now();
                    }
                }
                assert_eq!(consumer.unread()[..length], vec![length as u64; length]);
                consumer.advance(length);
                consumer.free();
            }
            producing.join().unwrap();
            assert_eq!(consumer.look(), 0);
        });
    }
}
