//! A producer's use of a ring: it waits when the ring is full, and accounts for what it drops.

use std::io;

use zerocopy::IntoBytes;

use super::{Pool, cursors::Producer, memory::Ring};
use crate::{
    os::{clock, shielded, thread::Name},
    record::{Kind, PREFIX_WORDS},
};

/// Enough for the records that tell of a stall and a loss.
const REPORT_WORDS: usize = 2 * PREFIX_WORDS + 3;

pub struct Channel {
    producer: Producer<Ring<'static>>,
    pool: &'static Pool,
    /// A thread's id and name that the next record must be preceded by.
    greeting: Option<(u32, Name)>,
    /// The tick of the first record dropped since the last one written, and the events dropped.
    loss: Option<(u64, u64)>,
}

impl Channel {
    pub fn open(pool: &'static Pool) -> io::Result<Self> {
        Ok(Self {
            producer: pool.lease()?,
            pool,
            greeting: None,
            loss: None,
        })
    }

    /// Says whose records follow.
    pub fn greet(&mut self, tid: u32, name: Name) {
        self.greeting = Some((tid, name));
        self.make_room(Kind::Thread, 0);
    }

    /// Leaves the ring to another thread.
    pub fn close(self) {
        self.pool.give_back(self.producer);
    }

    /// Writes a record with the present tick. False if it was dropped.
    #[inline(always)]
    pub fn write(
        &mut self,
        kind: Kind,
        tag: u32,
        body_words: usize,
        fill: impl FnOnce(&mut [u64]),
    ) -> bool {
        let words = PREFIX_WORDS + body_words;
        (self.producer.fits(words) || self.make_room(kind, words))
            && self.push(kind, tag, body_words, fill)
    }

    /// Writes a record whose body is `words` and then `bytes`.
    #[inline]
    pub fn write_bytes(&mut self, kind: Kind, words: &[u64], bytes: &[u8]) -> bool {
        let (length, fill) = words_then_bytes(words, bytes);
        self.write(kind, bytes.len() as u32, length, fill)
    }

    #[inline(always)]
    fn push(
        &mut self,
        kind: Kind,
        tag: u32,
        body_words: usize,
        fill: impl FnOnce(&mut [u64]),
    ) -> bool {
        self.producer.push(
            PREFIX_WORDS + body_words,
            #[inline(always)]
            |words| {
                if let [header, tick, body @ ..] = words {
                    *header = kind.header(tag, body_words);
                    fill(body);
                    *tick = clock::tick();
                }
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, kind: Kind, words: usize) -> bool {
        let made = shielded(|| self.wait_and_report(words)) == Some(true);
        if !made {
            // A shorter record must not slip in before the loss is reported.
            self.producer.close_window();
            let (_, events) = self.loss.get_or_insert_with(|| (clock::tick(), 0));
            if kind.is_event() {
                *events += 1;
                self.producer.memory().count_dropped();
            }
        }
        made
    }

    fn wait_and_report(&mut self, words: usize) -> bool {
        let greeting_words = self.greeting.as_ref().map_or(0, |(_, name)| {
            PREFIX_WORDS + words_then_bytes(&[0], name.bytes()).0
        });
        let words = words + greeting_words + REPORT_WORDS;
        // The writer may hold on to a quarter of the ring, and a record may have to skip nearly
        // its own length. A longer one could wait for ever.
        if words as u64 > self.producer.memory().words() * 3 / 8 {
            return false;
        }
        let mut stalled_since = None;
        if !self.producer.open_window(words) {
            stalled_since = Some(clock::tick());
            let producer = &mut self.producer;
            if !self.pool.wait_for_writer(|| producer.open_window(words)) {
                return false;
            }
        } else if self.producer.backlog() > self.producer.memory().words() * 5 / 8 {
            self.pool.work.notify();
        }

        if let Some((tid, name)) = self.greeting.take() {
            let (tid, name) = ([tid.into()], name.bytes());
            let (length, fill) = words_then_bytes(&tid, name);
            self.push(Kind::Thread, name.len() as u32, length, fill);
        }
        if let Some((since, events)) = self.loss.take() {
            self.push(Kind::Lost, 0, 2, |body| {
                body.copy_from_slice(&[since, events])
            });
        } else if let Some(since) = stalled_since {
            self.push(Kind::Stall, 0, 1, |body| body[0] = since);
        }
        true
    }
}

/// The length of such a body, and what fills it.
#[inline(always)]
fn words_then_bytes(words: &[u64], bytes: &[u8]) -> (usize, impl FnOnce(&mut [u64])) {
    let fill = move |body: &mut [u64]| {
        let (first, rest) = body.split_at_mut(words.len());
        first.copy_from_slice(words);
        rest.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
    };
    (words.len() + bytes.len().div_ceil(8), fill)
}
