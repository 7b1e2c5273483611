//! Wraps a library's functions from a table, and records their calls.

use std::{
    cell::Cell,
    ffi::{CStr, c_char},
    ops::{Index, IndexMut},
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Release},
    },
};

use rocsys_rebind::Library;

use super::{functions, libraries};
use crate::{
    os::shielded,
    record::{Api, Function, FunctionId, Kind, Parameter, WordKind},
    session::{self, Recorder},
};

/// What a caller may have put on the stack. Reading past its arguments only reads its own frame.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct StackWords<const N: usize = 10>(pub [u64; N]);

/// Fits every C function that takes up to 6 words of integers and pointers and `N` more on the
/// stack, and returns at most one.
pub type AnyFunction<const N: usize = 10> =
    unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, StackWords<N>) -> u64;

const REGISTERS: usize = 6;
/// The most words that a call's beginning or end can have.
const MAX_WORDS: usize = 32;

/// Makes the hooks of a library. Use it once in a module, and once for an [`Api`].
///
/// ```text
/// wrap::library! {
///     api: Numa, copies: 2, stack_words: 0;
///     static HOOKS = {
///         numa_free(start: ptr, size: u64);
///         numa_alloc_onnode(size: u64, node: i32) -> ptr;
///         get_mempolicy(_, nodemask, maxnode: u64) [pages: opt] -> i64 [mode: i32] => |call| {
///             call.begin(&[pages(call)]);
///             let result = call.forward();
///             call.end(&[mode(call)]);
///             result
///         };
///         numa_free_ as numa_free(start: ptr) => some_function;
///     }
/// }
/// rocsys_rebind::install(HOOKS);
/// ```
///
/// - `copies` (1, 2 or 4) is how many definitions of one name can be wrapped. `stack_words` is the
///   most that any of the functions takes beyond six registers. None may take or return a float.
/// - Each `static` is installed on its own.
/// - Parameters come in their order, and those with a [`kind`] are recorded. The last ones may be
///   left out. `-> kind` records `result`, and `as` gives the slice another name.
/// - Brackets list the words that the closure gives to [`Call::begin`] and [`Call::end`].
/// - A closure runs in a pause too, and returns what the program gets. It must not panic, and keeps
///   `errno` by doing slow work in `shielded`.
macro_rules! library {
    (
        api: $api:ident, copies: $copies:tt, stack_words: $stack:expr;
        $($visibility:vis static $hooks:ident = {$(
            $symbol:ident $(as $title:ident)? ($($parameter:tt $(: $kind:ident)?),* $(,)?)
            $([$($derived:ident: $derived_kind:ident),*])?
            $(-> $result_kind:ident $([$($late:ident: $late_kind:ident),*])?)?
            $(=> $around:expr)?;
        )*})+
    ) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        enum Wrapped { $($($symbol,)*)+ }

        static TABLE: $crate::sources::wrap::Table = $crate::sources::wrap::Table::new(
            $crate::record::Api::$api,
            &ENTRIES,
        );

        static ENTRIES: [$crate::sources::wrap::Entry; WRAPPED] = {
            #[allow(unused_imports)]
            use $crate::sources::wrap::{Around, Entry, kind};
            [$($(Entry::new(
                &TABLE,
                $crate::record::Api::$api.function(Wrapped::$symbol as usize),
                concat!(
                    stringify!($symbol), "\0", $(stringify!($title),)?
                    ";", $(stringify!($parameter), " ",)* $($(stringify!($derived), " ",)*)?
                    ";", $("result ", $($(stringify!($late), " ",)*)?)?
                ),
                &[$([$(Some(kind::$kind),)? None][0]),*],
                &[$($(kind::$derived_kind),*)?],
                &[$(kind::$result_kind, $($(kind::$late_kind),*)?)?],
                [$(Some::<Around>($around),)? None][0],
            ),)*)+]
        };

        const WRAPPED: usize = [$($(Wrapped::$symbol,)*)+].len();
        static REALS: [rocsys_rebind::Real<$crate::sources::wrap::AnyFunction<{ $stack }>>; WRAPPED] =
            [const { rocsys_rebind::Real::new() }; WRAPPED];

        unsafe extern "C-unwind" fn replacement<const INDEX: usize, const COPY: usize>(
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64,
            rest: $crate::sources::wrap::StackWords<{ $stack }>,
        ) -> u64 {
            // SAFETY: this replacement is running, and these are its caller's arguments.
            unsafe { ENTRIES[INDEX].enter(REALS[INDEX].get(COPY), &[a, b, c, d, e, f], &rest) }
        }

        $($visibility static $hooks: &[rocsys_rebind::Hook] = &[$(
            // SAFETY: the table's head says how many words its functions take.
            unsafe {
                rocsys_rebind::Hook::new(
                    $crate::sources::wrap::symbol(concat!(stringify!($symbol), "\0")),
                    &REALS[Wrapped::$symbol as usize],
                    $crate::sources::wrap::copies!($copies, replacement, { Wrapped::$symbol as usize }),
                )
            },
        )*];)+
    };
}

macro_rules! copies {
    (1, $f:ident $(, $index:tt)?) => { &[$f::<$($index,)? 0>] };
    (2, $f:ident $(, $index:tt)?) => { &[$f::<$($index,)? 0>, $f::<$($index,)? 1>] };
    (4, $f:ident $(, $index:tt)?) => {
        &[$f::<$($index,)? 0>, $f::<$($index,)? 1>, $f::<$($index,)? 2>, $f::<$($index,)? 3>]
    };
}

/// A hook with the function's own signature, for one that is not recorded as a call. The body gets
/// the real function, and the number that tells its definition from others of that name.
macro_rules! hook {
    (
        $symbol:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?,
        |$real:ident $(, $copy:ident)?| $body:expr
    ) => {{
        static REAL: rocsys_rebind::Real<extern "C-unwind" fn($($type),*) $(-> $result)?> =
            rocsys_rebind::Real::new();
        extern "C-unwind" fn replacement<const COPY: usize>($($argument: $type),*) $(-> $result)? {
            // SAFETY: this replacement is running.
            let $real = unsafe { REAL.get(COPY) };
            $(let $copy = COPY;)?
            $body
        }
        let symbol = $crate::sources::wrap::symbol(concat!(stringify!($symbol), "\0"));
        // SAFETY: the signature is the function's.
        unsafe { rocsys_rebind::Hook::new(symbol, &REAL, $crate::sources::wrap::copies!(4, replacement)) }
    }};
}

pub(crate) use {copies, hook, library};

/// The kinds that a table can name.
#[allow(non_upper_case_globals, dead_code)]
pub mod kind {
    use crate::record::WordKind::{self, *};

    pub const u32: WordKind = Unsigned(32);
    pub const u64: WordKind = Unsigned(64);
    pub const i32: WordKind = Signed(32);
    pub const i64: WordKind = Signed(64);
    pub const bool: WordKind = Bool;
    pub const ptr: WordKind = Pointer;
    pub const stream: WordKind = Stream;
    /// Null or a C string. Not for results.
    pub const str: WordKind = Text;
    /// Left out if it is `ABSENT`.
    pub const opt: WordKind = Optional;
    pub const cause: WordKind = Cause;
    pub const sent: WordKind = Sent;
    pub const received: WordKind = Received;
}

pub const fn symbol(text: &'static str) -> &'static CStr {
    match CStr::from_bytes_until_nul(text.as_bytes()) {
        Ok(symbol) => symbol,
        Err(_) => panic!("the macros end each symbol with a NUL"),
    }
}

/// # Safety
/// `text` is null, or a C string that outlives the result.
#[inline(always)]
pub unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    match text.is_null() {
        true => &[],
        // SAFETY: as the caller promises.
        false => unsafe { CStr::from_ptr(text) }.to_bytes(),
    }
}

pub struct Table {
    api: Api,
    entries: &'static [Entry],
    is_declared: AtomicBool,
}

impl Table {
    pub const fn new(api: Api, entries: &'static [Entry]) -> Self {
        Self {
            api,
            entries,
            is_declared: AtomicBool::new(false),
        }
    }

    /// Starts the session, and tells it of the functions. False for a call that the tracer itself
    /// has caused, as its allocator's are.
    #[inline(always)]
    pub fn ensure_declared(&self) -> bool {
        self.is_declared.load(Acquire) || self.declare()
    }

    #[cold]
    fn declare(&self) -> bool {
        thread_local! {
            static DECLARING: Cell<bool> = const { Cell::new(false) };
        }
        if !DECLARING.replace(true) {
            shielded(|| {
                let describe = || self.entries.iter().map(Entry::describe).collect();
                if functions::declare_and_start(self.api, describe) {
                    self.is_declared.store(true, Release);
                    libraries::announce();
                }
            });
            DECLARING.set(false);
        }
        self.is_declared.load(Acquire)
    }
}

pub type Around = fn(&mut Call) -> u64;

/// One line of a table.
pub struct Entry {
    table: &'static Table,
    function: FunctionId,
    /// `symbol\0title;parameters;results`. As one string, they cost one relocation at load.
    names: &'static str,
    parameters: &'static [Option<WordKind>],
    derived: &'static [WordKind],
    results: &'static [WordKind],
    around: Option<Around>,
    /// A bit for each parameter that is recorded, and how many those are.
    recorded: u32,
    recorded_count: u8,
    has_text: bool,
}

impl Entry {
    pub const fn new(
        table: &'static Table,
        function: FunctionId,
        names: &'static str,
        parameters: &'static [Option<WordKind>],
        derived: &'static [WordKind],
        results: &'static [WordKind],
        around: Option<Around>,
    ) -> Self {
        assert!(parameters.len() + derived.len() <= MAX_WORDS && results.len() <= MAX_WORDS);
        let (mut recorded, mut has_text, mut index) = (0_u32, false, 0);
        while index < parameters.len() + derived.len() {
            let kind = match index.checked_sub(parameters.len()) {
                Some(index) => Some(derived[index]),
                None => parameters[index],
            };
            recorded |= ((index < parameters.len() && kind.is_some()) as u32) << index;
            has_text |= matches!(kind, Some(WordKind::Text));
            index += 1;
        }
        Self {
            table,
            function,
            names,
            parameters,
            derived,
            results,
            around,
            recorded,
            recorded_count: recorded.count_ones() as u8,
            has_text,
        }
    }

    /// Of the parameters, and then of the derived words.
    fn kinds(&self) -> impl Iterator<Item = Option<WordKind>> {
        let derived = self.derived.iter().copied().map(Some);
        self.parameters.iter().copied().chain(derived)
    }

    fn describe(&self) -> Function {
        let mut parts = self.names.split(['\0', ';']);
        let [symbol, title, parameters, results] = [(); 4].map(|()| parts.next().unwrap_or(""));
        let parameter = |(name, kind): (&str, Option<WordKind>)| Some(Parameter::new(name, kind?));
        let parameters = parameters.split(' ').zip(self.kinds());
        let results = results
            .split(' ')
            .zip(self.results.iter().copied().map(Some));
        Function {
            name: if title.is_empty() { symbol } else { title }.into(),
            parameters: parameters.filter_map(parameter).collect(),
            results: results.filter_map(parameter).collect(),
        }
    }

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
            self.write_beginning(derived);
        }
    }

    fn write_beginning(&mut self, derived: &[u64]) {
        let (entry, recorder) = (self.entry, Recorder::current());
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
            begin_with_texts(entry, recorder, &words[..count]);
        } else {
            recorder.begin(
                entry.function.into(),
                recorder.next_correlation(),
                count,
                fill,
            );
        }
        self.recorder = Some(recorder);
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
fn begin_with_texts(entry: &Entry, recorder: &Recorder, words: &[u64]) {
    let (mut texts, mut count) = ([(0, &[][..]); MAX_WORDS], 0);
    for (index, (kind, &word)) in entry.kinds().flatten().zip(words).enumerate() {
        if kind == WordKind::Text {
            // SAFETY: the table says that it is a string, and the call has not returned.
            texts[count] = (index, unsafe { text(word as *const c_char) });
            count += 1;
        }
    }
    let correlation = recorder.next_correlation();
    recorder.begin_with_texts(entry.function.into(), correlation, words, &texts[..count]);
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
