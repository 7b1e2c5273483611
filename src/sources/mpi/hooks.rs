//! Puts one replacement in front of each of MPI's C functions, under both its names.
//!
//! The Fortran bindings convert their arguments and call `MPI_Send` or `PMPI_Send` through the
//! loader, so these hooks see Fortran's calls too, already in C's form.

use std::{arch::naked_asm, ffi::CString, mem, sync::OnceLock};

use rocsys_rebind::{Hook, Real};

use super::table::{Entry, Table};
use crate::{
    record::Api,
    sources::{
        functions,
        wrap::{AnyFunction, StackWords},
    },
};

const MAX_HOOKS: usize = 1024;
const STUB_BYTES: usize = 11;
const REGISTERS: usize = 6;
/// `MPI_Rget_accumulate` has the most parameters, 13.
const STACK_WORDS: usize = 7;
/// Padding and the return address.
const GAP: usize = 2;

pub type Function = AnyFunction<STACK_WORDS>;
/// A call's register arguments, a gap, and the caller's stack.
pub type Frame = [u64; REGISTERS + GAP + STACK_WORDS];

static REALS: [Real<Function>; MAX_HOOKS] = [const { Real::new() }; MAX_HOOKS];
/// Hooks `2n` and `2n + 1` share entry `n`.
static ENTRIES: OnceLock<Vec<Entry>> = OnceLock::new();

pub fn place_in_frame(position: usize) -> usize {
    position + if position < REGISTERS { 0 } else { GAP }
}

/// Call it once.
pub fn install() {
    let Table { functions, entries } = Table::read();
    assert!(2 * entries.len() <= MAX_HOOKS);
    functions::declare(Api::Mpi, || functions);
    ENTRIES.get_or_init(|| entries.iter().map(|&(_, entry)| entry).collect());
    let names = entries
        .iter()
        .flat_map(|(name, _)| [name.clone(), format!("P{name}")]);
    let hooks = names.enumerate().map(|(index, name)| {
        let name = CString::new(name).expect("the table holds no NUL");
        let stub = (stubs as *const u8).wrapping_add(index * STUB_BYTES);
        // SAFETY: a stub starts there. Each function takes at most 13 integers and pointers.
        unsafe {
            let stub = vec![mem::transmute::<*const u8, Function>(stub)];
            Hook::new(
                Box::leak(name.into_boxed_c_str()),
                &REALS[index],
                stub.leak(),
            )
        }
    });
    rocsys_rebind::install(hooks.collect::<Vec<_>>().leak());
}

/// The replacements, which hand their number and their frame to `enter`. Being evenly spaced, they
/// need no table of addresses for the loader to relocate in every process.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lmpi_stub, 0",
        ".rept {count}",
        // `mov r11d, number` and `jmp 2f`, in encodings of fixed length.
        ".byte 0x41, 0xbb",
        ".long .Lmpi_stub",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Lmpi_stub, .Lmpi_stub + 1",
        ".endr",
        "2:",
        "sub rsp, 56",
        ".cfi_adjust_cfa_offset 56",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        "mov rdi, rsp",
        "mov rsi, r11",
        "call {enter}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        count = const MAX_HOOKS,
        enter = sym enter,
    )
}

extern "C-unwind" fn enter(frame: &mut Frame, hook: usize) -> u64 {
    // SAFETY: this hook's replacement is running.
    let real = unsafe { REALS[hook].get(0) };
    match ENTRIES.get().and_then(|entries| entries.get(hook / 2)) {
        Some(entry) if super::must_see(entry) => super::trace(entry, real, frame),
        _ => forward(real, frame),
    }
}

#[inline(always)]
pub fn forward(real: Function, frame: &Frame) -> u64 {
    let [a, b, c, d, e, f, _, _, rest @ ..] = *frame;
    // SAFETY: a `Function` comes only from `enter`, with its caller's arguments.
    unsafe { real(a, b, c, d, e, f, StackWords(rest)) }
}
