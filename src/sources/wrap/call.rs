//! A wrapped call, from its caller's arguments to its records.

use std::{
    ffi::c_char,
    ops::{Index, IndexMut},
};

use rocsys_rebind::Library;

use super::{AnyFunction, Entry, MAX_WORDS, REGISTERS, StackWords, symbol, text};
use crate::{
    record::{CallTag, FunctionId, Kind, WordKind},
    session::{self, Recorder},
};

impl Entry {
    /// # Safety
    /// `real` is a definition of this entry's function, and the words are a caller's arguments.
    #[inline(never)]
    pub unsafe fn enter<const N: usize>(
        &'static self,
        real: AnyFunction<N>,
        &[a, b, c, d, e, f]: &[u64; REGISTERS],
        rest: &StackWords<N>,
    ) -> u64 {
        if self.around.is_none() && !session::is_recording() {
            // SAFETY: as the caller promises.
            return unsafe { real(a, b, c, d, e, f, *rest) };
        }
        let forward = |words: &[u64]| {
            let rest = StackWords(std::array::from_fn(|index| words[REGISTERS + index]));
            // SAFETY: as the caller promises.
            unsafe {
                real(
                    words[0], words[1], words[2], words[3], words[4], words[5], rest,
                )
            }
        };
        let mut words = Words([a, b, c, d, e, f], rest.0);
        let mut call = Call {
            entry: self,
            words: words.as_mut_slice(),
            real: real as usize,
            forward: &forward,
            recorder: None,
            result: 0,
        };
        match self.around {
            Some(around) => around(&mut call),
            None => call.record(&[]),
        }
    }
}

#[repr(C)]
struct Words<const N: usize>([u64; REGISTERS], [u64; N]);

impl<const N: usize> Words<N> {
    fn as_mut_slice(&mut self) -> &mut [u64] {
        // SAFETY: the two arrays lie end to end.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::from_mut(self).cast(), REGISTERS + N) }
    }
}

/// A call that is under way. Indexing gives its arguments: six registers, and then the stack. The
/// bits above a narrow one may be anything.
pub struct Call<'a> {
    entry: &'static Entry,
    words: &'a mut [u64],
    real: usize,
    forward: &'a dyn Fn(&[u64]) -> u64,
    /// Set from a recorded beginning until its end.
    recorder: Option<&'static Recorder>,
    result: u64,
}

impl Call<'_> {
    pub fn function(&self) -> FunctionId {
        self.entry.function
    }

    /// The library that defines the real function. This is slow.
    pub fn library(&self) -> Option<Library> {
        let defines = |library: &Library| {
            let address = library.symbol(symbol(self.entry.names));
            address.is_some_and(|address| address.addr().get() == self.real)
        };
        rocsys_rebind::loaded().into_iter().find(defines)
    }

    /// Records the call's beginning, unless recording is paused. This starts the session.
    #[inline]
    pub fn begin(&mut self, derived: &[u64]) {
        if session::is_recording() && self.entry.table.ensure_declared() {
            self.write_beginning(Recorder::current(), 0, derived);
        }
    }

    /// As `begin`, and starts a flow. Returns the `cause` that ends it, or 0 if there is none.
    pub fn begin_with_flow(&mut self) -> u64 {
        match session::is_recording() && self.entry.table.ensure_declared() {
            true => self.write_beginning(Recorder::current(), 1, &[]),
            false => 0,
        }
    }

    /// As `begin`, for a caller that has this thread's recorder at hand. It starts no session.
    #[inline]
    pub fn begin_on(&mut self, recorder: &'static Recorder) {
        if self.entry.table.is_open() && session::is_recording() {
            self.write_beginning(recorder, 0, &[]);
        }
    }

    /// Returns the call's correlation id.
    fn write_beginning(&mut self, recorder: &'static Recorder, flows: u8, derived: &[u64]) -> u64 {
        let (entry, correlation) = (self.entry, recorder.next_correlation());
        let function = entry.function;
        let tag = CallTag { function, flows };
        let count = usize::from(entry.recorded_count) + derived.len();
        let fill = |words: &mut [u64]| {
            let (own, rest) = words.split_at_mut(entry.recorded_count.into());
            let mut left = entry.recorded;
            for word in own {
                *word = self.words[left.trailing_zeros() as usize];
                left &= left - 1;
            }
            rest.iter_mut()
                .zip(derived)
                .for_each(|(to, from)| *to = *from);
        };
        if entry.has_text {
            let mut words = [0; MAX_WORDS];
            fill(&mut words[..count]);
            begin_with_texts(entry, recorder, tag, correlation, &words[..count]);
        } else {
            recorder.begin(tag, correlation, count, fill);
        }
        self.recorder = Some(recorder);
        correlation
    }

    /// Calls the real function.
    #[inline]
    pub fn forward(&mut self) -> u64 {
        self.result = (self.forward)(self.words);
        self.result
    }

    /// Records the call's end, if its beginning was recorded.
    #[inline]
    pub fn end(&mut self, derived: &[u64]) {
        if let Some(recorder) = self.recorder.take() {
            let count = self.entry.results.len().min(1 + derived.len());
            recorder.write(Kind::End, 0, count, |words| {
                if let [result, rest @ ..] = words {
                    *result = self.result;
                    rest.iter_mut()
                        .zip(derived)
                        .for_each(|(to, from)| *to = *from);
                }
            });
        }
    }

    /// Begins, forwards and ends.
    #[inline]
    pub fn record(&mut self, derived: &[u64]) -> u64 {
        self.begin(derived);
        self.forward();
        self.end(&[]);
        self.result
    }
}

#[inline(never)]
fn begin_with_texts(
    entry: &Entry,
    recorder: &Recorder,
    tag: CallTag,
    correlation: u64,
    words: &[u64],
) {
    let (mut texts, mut count) = ([(0, &[][..]); MAX_WORDS], 0);
    for (index, (kind, &word)) in entry.kinds().flatten().zip(words).enumerate() {
        if kind == WordKind::Text {
            // SAFETY: the table says that it is a string, and the call has not returned.
            texts[count] = (index, unsafe { text(word as *const c_char) });
            count += 1;
        }
    }
    recorder.begin_with_texts(tag, correlation, words, &texts[..count]);
}

/// An exception or a cancellation ends the call too, without results.
impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(recorder) = self.recorder {
            recorder.end(&[]);
        }
    }
}

impl Index<usize> for Call<'_> {
    type Output = u64;

    fn index(&self, index: usize) -> &u64 {
        &self.words[index]
    }
}

impl IndexMut<usize> for Call<'_> {
    fn index_mut(&mut self, index: usize) -> &mut u64 {
        &mut self.words[index]
    }
}
