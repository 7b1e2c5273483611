//! Wraps a library's functions from a table, and records their calls.

mod call;
mod table;

use std::ffi::{CStr, c_char};

pub use call::{Call, Callee};
pub use table::{Entry, Table};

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
///     api: Numa, copies: 2;
///     static HOOKS(stack_words: 0) = {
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
/// rocsys_rebind::add(HOOKS);
/// ```
///
/// - `copies` (2 or 4) is how many definitions of one name can be wrapped.
/// - Each `static` is installed on its own. `stack_words` is the most that any of its functions
///   takes beyond six registers. None may take or return a float.
/// - Parameters come in their order, and those with a [`kind`] are recorded. The last ones may be
///   left out. `-> kind` records `result`, and `as` gives the slice another name.
/// - Brackets list the words that the closure gives to [`Call::begin`] and [`Call::end`].
/// - A closure runs in a pause too, and returns what the program gets. It must not panic, and keeps
///   `errno` by doing slow work in `shielded`.
macro_rules! library {
    (
        api: $api:ident, copies: $copies:tt;
        $($visibility:vis static $hooks:ident(stack_words: $stack:literal) = {$(
            $symbol:ident $(as $title:ident)? ($($parameter:tt $(: $kind:ident)?),* $(,)?)
            $([$($derived:ident: $derived_kind:ident),*])?
            $(-> $result_kind:ident $([$($late:ident: $late_kind:ident),*])?)?
            $(=> $around:expr)?;
        )*})+
    ) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        enum Wrapped { $($($symbol,)*)+ }

        pub(super) static TABLE: $crate::sources::wrap::Table = $crate::sources::wrap::Table::new(
            $crate::record::Api::$api,
            &ENTRIES,
        );

        static ENTRIES: [$crate::sources::wrap::Entry; WRAPPED] = {
            #[allow(unused_imports)]
            use $crate::sources::wrap::{Entry, kind};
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
            ),)*)+]
        };

        const WRAPPED: usize = [$($(Wrapped::$symbol,)*)+].len();

        $($visibility static $hooks: &[rocsys_rebind::Hook] = &[$({
            use $crate::sources::wrap::{AnyFunction, StackWords, around, copies, symbol};
            static REAL: rocsys_rebind::Real<AnyFunction<$stack>> = rocsys_rebind::Real::new();
            unsafe extern "C-unwind" fn replacement<const COPY: usize>(
                a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, rest: StackWords<$stack>,
            ) -> u64 {
                let (entry, around) = (const { ENTRIES[Wrapped::$symbol as usize] }, around!($($around)?));
                // SAFETY: this replacement is running, and these are its caller's arguments.
                unsafe { entry.enter(REAL.get(COPY), [a, b, c, d, e, f], &rest, around) }
            }
            let symbol = symbol(concat!(stringify!($symbol), "\0"));
            // SAFETY: the table says how many words its functions take.
            unsafe { rocsys_rebind::Hook::new(symbol, &REAL, copies!($copies, replacement)) }
        },)*];)+
    };
}

macro_rules! around {
    () => {
        $crate::sources::wrap::as_around(|call| call.record(&[]))
    };
    ($around:expr) => {
        $crate::sources::wrap::as_around($around)
    };
}

/// Gives a table's closure its type.
#[inline(always)]
pub fn as_around<F: FnOnce(&mut Call) -> u64>(around: F) -> F {
    around
}

macro_rules! copies {
    (2, $f:ident) => {
        &[$f::<0>, $f::<1>]
    };
    (4, $f:ident) => {
        &[$f::<0>, $f::<1>, $f::<2>, $f::<3>]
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

pub(crate) use {around, copies, hook, library};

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
