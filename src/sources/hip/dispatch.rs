//! HIP's calls on route `rocprofiler`: a thunk in each slot of its dispatch table.

use std::{
    arch::naked_asm,
    ffi::c_void,
    mem::{self, offset_of},
    ptr,
    sync::OnceLock,
};

use super::{
    NameOf,
    call::Call,
    handles,
    plan::{Plan, Way},
    table::{self, Release},
};
use crate::{
    record::{Api, Parameter, WordKind},
    session::{self, Recorder},
    sources::{functions, wrap::StackWords},
};

const THUNKS: usize = 1024;
const THUNK_BYTES: usize = 16;
/// It has an id, but HIP never reports it, and it returns text where all others return a status.
const UNREPORTED: &str = "hipGetErrorString";

/// A call's arguments, as [`spill`] lays them out below those on the stack.
#[repr(C)]
struct Frame {
    floats: [f64; 2],
    registers: [u64; 6],
    alignment_and_return_address: [u64; 2],
    stack: StackWords,
}

struct Slot {
    plan: Plan,
    next: usize,
    has_only_registers: bool,
}

static SLOTS: OnceLock<Box<[Slot]>> = OnceLock::new();

/// HIP's `HipDispatchTable`, before HIP uses it.
pub struct Table {
    functions: *mut [usize],
    release: Option<Release>,
}

impl Table {
    /// # Safety
    /// `table` is HIP's, and is not used by a call for as long as the result lives.
    pub unsafe fn new(table: *mut c_void) -> Self {
        // SAFETY: its functions follow its size in bytes, and the first is `hipApiName`.
        unsafe {
            let (count, first) = (*table.cast::<usize>() / 8 - 1, table.cast::<usize>().add(1));
            Self {
                functions: ptr::slice_from_raw_parts_mut(first, count),
                release: super::identify(*first.cast::<NameOf>()).0.ok(),
            }
        }
    }

    pub fn is_of_known_release(&self) -> bool {
        self.release.is_some()
    }

    pub fn wrap(self) {
        // SAFETY: as `new` was promised.
        let functions = unsafe { &mut *self.functions };
        // A slot keeps its place and its type in later releases.
        let release = self.release.unwrap_or_else(Release::newest);
        let names = Vec::from_iter(table::slots().take(functions.len().min(THUNKS)));
        let slot = |(index, (name, &next)): (usize, (&&str, &usize))| {
            let mut places = Places::default();
            let fields = release.fields_at(name, |kind| places.next(kind));
            let (plan, mut function) = Plan::new(index, name, fields);
            function.results = vec![Parameter::new("result", WordKind::Signed(32))];
            let slot = Slot {
                plan,
                next,
                has_only_registers: places.stack + places.floats == 0,
            };
            (slot, function)
        };
        let (slots, declared): (Vec<_>, _) =
            names.iter().zip(&*functions).enumerate().map(slot).unzip();
        if SLOTS.set(slots.into()).is_err() {
            return session::tell_refusal("the calls of a second HIP are not traced");
        }
        functions::declare(Api::Hip, || declared);
        for (index, (name, function)) in names.into_iter().zip(functions).enumerate() {
            if name == "hipKernelNameRefByPtr" {
                // SAFETY: that is the function's type.
                let name_of: handles::KernelNameByPointer = unsafe { mem::transmute(*function) };
                handles::connect(name_of);
            } else if release.has(name) && name != UNREPORTED && *function != 0 {
                *function = thunks as *const () as usize + index * THUNK_BYTES;
            }
        }
    }
}

pub fn is_wrapped() -> bool {
    SLOTS.get().is_some()
}

/// The words that a function's parameters have taken so far, by the System V ABI.
#[derive(Default)]
struct Places {
    floats: usize,
    registers: usize,
    stack: usize,
}

impl Places {
    /// Where in a [`Frame`] the next parameter is. No structure that HIP takes holds a float.
    fn next(&mut self, kind: &str) -> u16 {
        let words = table::bytes_of(kind).div_ceil(8);
        let (start, taken) = match kind {
            "f32" | "f64" => (offset_of!(Frame, floats), &mut self.floats),
            _ if words <= 2 && self.registers + words <= 6 => {
                (offset_of!(Frame, registers), &mut self.registers)
            }
            _ => (offset_of!(Frame, stack), &mut self.stack),
        };
        *taken += words;
        (start + 8 * (*taken - words)) as u16
    }
}

/// [`THUNKS`] entries of [`THUNK_BYTES`] each, which tell their index in `r11`.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    naked_asm!(
        ".cfi_startproc",
        "2:",
        ".rept {count}",
        "3: endbr64",
        "movl $((3b - 2b) / {bytes}), %r11d",
        ".byte 0xe9",
        ".long 4f - . - 4",
        "int3",
        ".endr",
        "4: jmp {spill}",
        ".cfi_endproc",
        count = const THUNKS,
        bytes = const THUNK_BYTES,
        spill = sym spill,
        options(att_syntax),
    )
}

#[unsafe(naked)]
unsafe extern "C" fn spill() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 72",
        ".cfi_adjust_cfa_offset 72",
        "movq [rsp], xmm0",
        "movq [rsp + 8], xmm1",
        "mov [rsp + 16], rdi",
        "mov [rsp + 24], rsi",
        "mov [rsp + 32], rdx",
        "mov [rsp + 40], rcx",
        "mov [rsp + 48], r8",
        "mov [rsp + 56], r9",
        "mov rdi, rsp",
        "mov rsi, r11",
        "call {serve}",
        "add rsp, 72",
        ".cfi_adjust_cfa_offset -72",
        "ret",
        ".cfi_endproc",
        serve = sym serve,
    )
}

impl Frame {
    /// # Safety
    /// The offset is one of the call's fields.
    #[inline(always)]
    unsafe fn word(frame: *const Self, offset: u16) -> u64 {
        // SAFETY: as the caller promises. What follows a narrow field is the caller's stack too.
        unsafe { frame.byte_add(offset.into()).cast::<u64>().read_unaligned() }
    }
}

impl Slot {
    /// # Safety
    /// The frame is that of a call to this slot.
    #[inline(always)]
    unsafe fn forward(&self, frame: *const Frame) -> u64 {
        type Short = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
        type Long =
            unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, f64, f64, StackWords) -> u64;
        // SAFETY: as the caller promises. Reading past the arguments reads the caller's own frame.
        unsafe {
            let [a, b, c, d, e, f] = (*frame).registers;
            if self.has_only_registers {
                return mem::transmute::<usize, Short>(self.next)(a, b, c, d, e, f);
            }
            let ([x, y], rest) = ((*frame).floats, ptr::read(&raw const (*frame).stack));
            mem::transmute::<usize, Long>(self.next)(a, b, c, d, e, f, x, y, rest)
        }
    }

    /// # Safety
    /// As for `forward`.
    #[inline(never)]
    unsafe fn observe(&self, way: Way, frame: *const Frame) -> u64 {
        let recorder = Recorder::current();
        let correlation = recorder.next_correlation();
        // SAFETY: as the caller promises.
        let (call, forward) = unsafe {
            (
                Call::read(&self.plan.fields, |offset| Frame::word(frame, offset)),
                || self.forward(frame),
            )
        };
        let result = match self.plan.enter(way, recorder, correlation, &call) {
            Some(intent) => intent.with_ticket(correlation, forward),
            None => forward(),
        };
        self.plan.exit(way, recorder, || call, &[result]);
        result
    }
}

unsafe extern "C-unwind" fn serve(frame: *const Frame, index: usize) -> u64 {
    // SAFETY: a thunk is in the table only once its slot is made, and passes its caller's frame.
    unsafe {
        let slot = SLOTS.get().unwrap_unchecked().get_unchecked(index);
        match slot.plan.way() {
            None => slot.forward(frame),
            Some(Way::Plain) => {
                let recorder = Recorder::current();
                let word_at = |offset| Frame::word(frame, offset);
                slot.plan
                    .begin_plain(recorder, recorder.next_correlation(), word_at);
                let result = slot.forward(frame);
                recorder.end(&[result]);
                result
            }
            Some(way) => slot.observe(way, frame),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(function: &str) -> Vec<u16> {
        let mut places = Places::default();
        let fields = Release::newest().fields_at(function, |kind| places.next(kind));
        fields.iter().filter_map(|field| field.offset).collect()
    }

    #[test]
    fn structures_go_where_the_abi_puts_them() {
        assert_eq!(
            offsets("hipLaunchKernel"),
            [16, 24, 28, 32, 40, 44, 48, 56, 80, 88]
        );
        assert_eq!(offsets("hipMemset3DAsync"), [80, 16, 112, 120, 128, 24]);
        assert_eq!(offsets("hipTexRefSetMipmapLevelClamp"), [16, 0, 8]);
    }

    #[test]
    fn every_function_fits_a_frame_and_has_a_thunk() {
        for release in table::releases() {
            for function in table::slots() {
                let mut places = Places::default();
                release.fields_at(function, |kind| places.next(kind));
                assert!(places.floats <= 2 && places.stack <= 10, "{function}");
            }
        }
        assert!(table::slots().count() <= THUNKS);
    }
}
