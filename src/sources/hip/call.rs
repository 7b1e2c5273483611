//! The arguments of a HIP call that is under way.

use std::{
    ffi::{CStr, c_char},
    ops::Index,
};

use zerocopy::FromBytes;

use super::{per_thread, table::Field};
use crate::record::{NULL_STREAM, WordKind};

pub const MAX_WORDS: usize = 20;

/// Indexed by field, in the order of the function's declaration. A `dim3` has three.
pub struct Call<'a> {
    fields: &'a [Field],
    words: [u64; MAX_WORDS],
    stream: u64,
}

impl Index<usize> for Call<'_> {
    type Output = u64;

    fn index(&self, field: usize) -> &u64 {
        &self.words[field]
    }
}

impl<'a> Call<'a> {
    /// # Safety
    /// `word_at` gives the arguments of a call with these fields, which outlasts the result.
    #[inline(always)]
    pub unsafe fn read(fields: &'a [Field], word_at: impl Fn(u16) -> u64) -> Self {
        let (mut words, mut stream) = ([0; MAX_WORDS], per_thread::resolve(NULL_STREAM));
        for (word, Field { parameter, offset }) in words.iter_mut().zip(fields) {
            *word = offset.map_or(0, |offset| parameter.kind.widen(word_at(offset)));
            if parameter.kind == WordKind::Stream {
                stream = per_thread::resolve(*word);
                *word = stream;
            }
        }
        Self {
            fields,
            words,
            stream,
        }
    }

    /// The stream that it names, or else the one that it implies.
    pub fn stream(&self) -> u64 {
        self.stream
    }

    pub fn dim3(&self, first: usize) -> [u32; 3] {
        [0, 1, 2].map(|axis| self[first + axis] as u32)
    }

    fn address(&self, field: usize, kind: WordKind) -> Option<u64> {
        (self.fields.get(field)?.parameter.kind == kind && self[field] != 0).then(|| self[field])
    }

    pub fn text(&self, field: usize) -> Option<&CStr> {
        let address = self.address(field, WordKind::Text)?;
        // SAFETY: a text field is null or a string that outlasts the call.
        Some(unsafe { CStr::from_ptr(address as *const c_char) })
    }

    /// What an argument points to; `None` for a null pointer.
    ///
    /// # Safety
    /// HIP itself reads or writes at least a `T` there.
    pub unsafe fn pointee<T: FromBytes>(&self, field: usize) -> Option<T> {
        let address = self.address(field, WordKind::Pointer)?;
        // SAFETY: as the caller promises.
        Some(unsafe { (address as *const T).read_unaligned() })
    }

    /// The handle that a call has returned through its first argument, if it is not null.
    pub fn created(&self) -> Option<u64> {
        // SAFETY: only the roles of functions that return a handle there ask.
        unsafe { self.pointee(0) }.filter(|&handle| handle != 0)
    }
}
