//! Calls passed on without knowing their signatures.

/// What a caller may have put on the stack. Reading past its arguments only reads its own frame.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct StackWords(pub [u64; 10]);

/// Fits every C function that takes up to 16 words of integers and pointers, and returns at most
/// one.
pub type AnyFunction = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, StackWords) -> u64;
