//! A wrapped call, from its caller's arguments to its records.

use std::{
    ffi::c_char,
    mem,
    ops::{Index, IndexMut},
};

use rocsys_rebind::Library;

use super::{AnyFunction, Entry, MAX_WORDS, REGISTERS, StackWords, symbol, text};
use crate::{
    record::{CallTag, FunctionId, Kind, WordKind},
    session::{self, Recorder},
};

impl Entry {
    /// Inlined into each replacement, where all that the table says is constant.
    ///
    /// # Safety
    /// `real` is a definition of this entry's function, and the words are a caller's arguments.
    #[inline(always)]
    pub unsafe fn enter<const N: usize>(
        self,
        real: AnyFunction<N>,
        registers: [u64; REGISTERS],
        stack: &StackWords<N>,
        around: impl FnOnce(&mut Call) -> u64,
    ) -> u64 {
        // SAFETY: as the caller promises.
        let forward =
            |[a, b, c, d, e, f]: [u64; REGISTERS]| unsafe { real(a, b, c, d, e, f, *stack) };
        around(&mut Call {
            entry: self,
            real: real as usize,
            registers,
            stack: &stack.0,
            forward: &forward,
            recorder: None,
            result: 0,
        })
    }
}

/// One definition of a wrapped function.
#[derive(Clone, Copy)]
pub struct Callee {
    names: &'static str,
    address: usize,
}

impl Callee {
    /// The library that defines it. This is slow.
    pub fn library(self) -> Option<Library> {
        let defines = |library: &Library| {
            let address = library.symbol(symbol(self.names));
            address.is_some_and(|address| address.addr().get() == self.address)
        };
        rocsys_rebind::loaded().into_iter().find(defines)
    }
}

/// A call that is under way. Indexing gives its arguments: six registers, which may be changed,
/// and then the stack. The bits above a narrow one may be anything.
pub struct Call<'a> {
    entry: Entry,
    real: usize,
    registers: [u64; REGISTERS],
    stack: &'a [u64],
    forward: &'a dyn Fn([u64; REGISTERS]) -> u64,
    /// Set from a recorded beginning until its end.
    recorder: Option<&'static Recorder>,
    result: u64,
}

impl Call<'_> {
    #[inline(always)]
    pub fn function(&self) -> FunctionId {
        self.entry.function
    }

    #[inline(always)]
    pub fn callee(&self) -> Callee {
        Callee {
            names: self.entry.names,
            address: self.real,
        }
    }

    /// Records the call's beginning, unless recording is paused. This starts the session.
    #[inline(always)]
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
    #[inline(always)]
    pub fn begin_on(&mut self, recorder: &'static Recorder) {
        if self.entry.table.is_open() && session::is_recording() {
            self.write_beginning(recorder, 0, &[]);
        }
    }

    /// Returns the call's correlation id.
    #[inline(always)]
    fn write_beginning(&mut self, recorder: &'static Recorder, flows: u8, derived: &[u64]) -> u64 {
        let (entry, correlation) = (self.entry, recorder.next_correlation());
        let function = entry.function;
        let tag = CallTag { function, flows };
        let count = usize::from(entry.recorded_count) + derived.len();
        if entry.has_text {
            let words = &mut [0; MAX_WORDS][..count];
            self.fill(words, derived);
            begin_with_texts(entry, recorder, tag, correlation, words);
        } else {
            recorder.begin(
                tag,
                correlation,
                count,
                #[inline(always)]
                |words| self.fill(words, derived),
            );
        }
        self.recorder = Some(recorder);
        correlation
    }

    #[inline(always)]
    fn fill(&self, words: &mut [u64], derived: &[u64]) {
        let (own, rest) = words.split_at_mut(self.entry.recorded_count.into());
        let mut left = self.entry.recorded;
        for word in own {
            *word = self[left.trailing_zeros() as usize];
            left &= left - 1;
        }
        rest.iter_mut()
            .zip(derived)
            .for_each(|(to, from)| *to = *from);
    }

    /// Calls the real function.
    #[inline(always)]
    pub fn forward(&mut self) -> u64 {
        let unwinding = EndOnUnwind(self.recorder);
        self.result = (self.forward)(self.registers);
        mem::forget(unwinding);
        self.result
    }

    /// Records the call's end, if its beginning was recorded.
    #[inline(always)]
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
    #[inline(always)]
    pub fn record(&mut self, derived: &[u64]) -> u64 {
        self.begin(derived);
        self.forward();
        self.end(&[]);
        self.result
    }
}

#[inline(never)]
fn begin_with_texts(
    entry: Entry,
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

/// An exception or a cancellation ends the call too, without results. A destructor of `Call` itself
/// would keep all its fields in memory.
struct EndOnUnwind(Option<&'static Recorder>);

impl Drop for EndOnUnwind {
    fn drop(&mut self) {
        if let Some(recorder) = self.0 {
            recorder.end(&[]);
        }
    }
}

impl Index<usize> for Call<'_> {
    type Output = u64;

    #[inline(always)]
    fn index(&self, index: usize) -> &u64 {
        match index.checked_sub(REGISTERS) {
            Some(index) => &self.stack[index],
            None => &self.registers[index],
        }
    }
}

impl IndexMut<usize> for Call<'_> {
    fn index_mut(&mut self, index: usize) -> &mut u64 {
        &mut self.registers[index]
    }
}
