//! Walks a copy of a stack by the modules' `.eh_frame` tables.

use std::mem::offset_of;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder};

use crate::modules::Modules;
use crate::os::{self, word_at};

/// How much of a stack is copied. A perf record holds at most 64 KiB.
pub const STACK_BYTES: usize = 65_408;
/// Ends a walk that a corrupt stack sends round in circles.
const MOST_FRAMES: usize = 8192;
/// No stack is here, so a rule that needs the frame pointer fails.
const UNKNOWN_BP: u64 = 1 << 62;
/// Stands for a zero, which the unwinder would take for the end of the stack.
const NULL_BP: u64 = UNKNOWN_BP + 8;

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// /proc does not tell that of a blocked thread.
    pub bp: Option<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct Capture<'a> {
    pub tid: u32,
    pub time: u64,
    pub weight: u32,
    pub registers: Registers,
    /// From the stack pointer up.
    pub stack: &'a [u8],
}

impl Capture<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        word_at(self.stack, address.checked_sub(self.registers.sp)? as usize)
    }
}

#[derive(Default)]
pub struct Stack {
    pub frames: Vec<u32>,
    pub whole: bool,
}

#[derive(Clone, Copy)]
struct Cursor {
    address: FrameAddress,
    registers: UnwindRegsX86_64,
}

impl Cursor {
    fn at(Registers { ip, sp, bp }: Registers) -> Self {
        Self {
            address: FrameAddress::InstructionPointer(ip),
            registers: UnwindRegsX86_64::new(ip, sp, bp.unwrap_or(UNKNOWN_BP)),
        }
    }
}

enum Step {
    Caller(Cursor),
    EntryPoint,
    Stuck,
}

#[derive(Default)]
pub struct Walker {
    pub modules: Modules,
    cache: CacheX86_64,
}

impl Walker {
    pub fn walk(&mut self, capture: &Capture, stack: &mut Stack) {
        stack.frames.clear();
        stack.whole = false;
        let mut cursor = Cursor::at(capture.registers);
        while stack.frames.len() < MOST_FRAMES {
            let Some(place) = self.modules.place(cursor.address.address_for_lookup()) else {
                break;
            };
            stack.frames.push(place.frame);
            let step = match place.ends_handler && cursor.address.is_return_address() {
                true => interrupted(capture, cursor).map_or(Step::Stuck, Step::Caller),
                false => self.step(capture, cursor),
            };
            let caller = match step {
                Step::Caller(caller) => Some(caller),
                Step::Stuck if cursor.registers.bp() == UNKNOWN_BP => {
                    self.search_for_caller(capture, cursor)
                }
                Step::Stuck => None,
                Step::EntryPoint => {
                    stack.whole = true;
                    None
                }
            };
            let Some(caller) = caller else { break };
            cursor = caller;
        }
        if stack.frames.is_empty() {
            stack.frames.push(self.modules.nowhere().frame);
        }
    }

    fn step(
        &mut self,
        capture: &Capture,
        Cursor {
            address,
            mut registers,
        }: Cursor,
    ) -> Step {
        if registers.bp() == 0 {
            registers.set_bp(NULL_BP);
        }
        let (mut reads, mut failed_reads) = (0, 0);
        let mut read = |address| {
            reads += 1;
            capture.word(address).ok_or_else(|| failed_reads += 1)
        };
        let result =
            self.modules
                .unwinder
                .unwind_frame(address, &mut registers, &mut self.cache, &mut read);
        if failed_reads > 1 {
            // When an unusual rule runs off the copy, the unwinder caches a guess in its place.
            self.cache = CacheX86_64::new();
        }
        match result.map(|caller| caller.and_then(FrameAddress::from_return_address)) {
            Ok(Some(address)) => Step::Caller(Cursor { address, registers }),
            Ok(None) if reads == 0 => Step::EntryPoint,
            _ => Step::Stuck,
        }
    }

    /// Finds the frame pointer of a function that needs one: the first word above its locals
    /// from which a chain of calls leads to the thread's entry point.
    fn search_for_caller(&mut self, capture: &Capture, mut cursor: Cursor) -> Option<Cursor> {
        let function = self
            .modules
            .function_start(cursor.address.address_for_lookup())?;
        // Locals that are not yet written still hold the frames of earlier calls.
        let lowest = cursor
            .registers
            .sp()
            .checked_add(bytes_of_locals(function))?;
        let end = capture.registers.sp + capture.stack.len() as u64;
        (lowest..end).step_by(8).find_map(|bp| {
            cursor.registers.set_bp(bp);
            let Step::Caller(caller) = self.step(capture, cursor) else {
                return None;
            };
            let address = caller.address.address();
            (self.modules.is_code(address)
                && follows_call(address)
                && self.leads_to_entry_point(capture, caller))
            .then_some(caller)
        })
    }

    fn leads_to_entry_point(&mut self, capture: &Capture, mut cursor: Cursor) -> bool {
        for _ in 0..MOST_FRAMES {
            if !self.modules.is_code(cursor.address.address_for_lookup()) {
                break;
            }
            match self.step(capture, cursor) {
                Step::Caller(caller) => cursor = caller,
                Step::EntryPoint => return true,
                Step::Stuck => break,
            }
        }
        false
    }
}

/// The code that a signal interrupted. Its context is on the stack when the handler returns.
fn interrupted(capture: &Capture, cursor: Cursor) -> Option<Cursor> {
    let saved = cursor
        .registers
        .sp()
        .checked_add(offset_of!(libc::ucontext_t, uc_mcontext) as u64)?;
    let register = |number| capture.word(saved.wrapping_add(8 * number as u64));
    Some(Cursor::at(Registers {
        ip: register(libc::REG_RIP)?,
        sp: register(libc::REG_RSP)?,
        bp: register(libc::REG_RBP),
    }))
}

/// What the function's prologue subtracts from the stack pointer.
fn bytes_of_locals(function: u64) -> u64 {
    let mut buffer = [0; 64];
    let prologue = os::read_memory(function, &mut buffer).unwrap_or_default();
    let subtracted = prologue.windows(7).find_map(|code| match *code {
        [0x48, 0x83, 0xec, bytes, ..] => Some(i32::from(bytes as i8)),
        [0x48, 0x81, 0xec, a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d])),
        _ => None,
    });
    subtracted.unwrap_or(0).max(0) as u64 & !7
}

fn follows_call(address: u64) -> bool {
    let mut code = [0; 7];
    let is_indirect_call = |pair: &[u8]| pair[0] == 0xff && pair[1] >> 3 & 7 == 2;
    os::read_memory(address - 7, &mut code).is_ok()
        && (code[2] == 0xe8 || code.windows(2).any(is_indirect_call))
}
