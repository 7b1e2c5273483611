//! Our own hooks on the loader's interface.
//!
//! `dlopen` and `dlsym` take `RUNPATH`, `$ORIGIN` and the lookup scope from their return address.
//! So they are either jumped to, or called with a return address inside the true caller.

use crate::elf::{Dynamic, Name};
use crate::{Hook, Real, hook, refresh};
use libc::Dl_info;
use std::arch::{asm, naked_asm};
use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

const OPEN: usize = 0;
const SYM: usize = 1;
const VSYM: usize = 2;

static REAL: [Real<unsafe extern "C" fn()>; 3] = [const { Real::new() }; 3];
static DLADDR: Real<unsafe extern "C" fn(usize, *mut Dl_info) -> c_int> = Real::new();

/// Set once a `dlopen` had to be jumped to, which leaves no chance to scan on its return.
static UNSEEN_LOADS: AtomicBool = AtomicBool::new(false);

const fn entries<const F: usize>(name: &'static CStr) -> Hook {
    // SAFETY: `entry` passes on three word-sized arguments and the result, whatever they are.
    unsafe {
        Hook::new(
            name,
            &REAL[F],
            &[entry::<F, 0>, entry::<F, 1>, entry::<F, 2>],
        )
    }
}

pub static HOOKS: [Hook; 4] = [
    entries::<OPEN>(c"dlopen"),
    entries::<SYM>(c"dlsym"),
    entries::<VSYM>(c"dlvsym"),
    // SAFETY: that is the signature of `dladdr`.
    unsafe { Hook::new(c"dladdr", &DLADDR, &[dladdr::<0>, dladdr::<1>]) },
];

/// A call in progress, as `entry` lays it out on the stack.
#[repr(C)]
struct Call {
    result: usize,
    _alignment: usize,
    arguments: [usize; 3],
    return_address: usize,
}

#[unsafe(naked)]
unsafe extern "C" fn entry<const F: usize, const COPY: usize>() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 40",
        ".cfi_adjust_cfa_offset 40",
        "mov [rsp + 16], rdi",
        "mov [rsp + 24], rsi",
        "mov [rsp + 32], rdx",
        "mov rdi, rsp",
        "call {serve}",
        "mov r11, rax",
        "mov rax, [rsp]",
        "mov rdi, [rsp + 16]",
        "mov rsi, [rsp + 24]",
        "mov rdx, [rsp + 32]",
        "add rsp, 40",
        ".cfi_adjust_cfa_offset -40",
        "test r11, r11",
        "jz 2f",
        "jmp r11",
        "2: ret",
        ".cfi_endproc",
        serve = sym serve::<F, COPY>,
    )
}

/// Either sets the call's result, or returns the function to jump to.
extern "C" fn serve<const F: usize, const COPY: usize>(
    call: &mut Call,
) -> Option<unsafe extern "C" fn()> {
    // SAFETY: this replacement is running.
    let real = unsafe { REAL[F].get(COPY) };
    let result = match F {
        OPEN => open(call, real),
        _ => look_up(call, real),
    };
    call.result = result.unwrap_or(0);
    result.is_none().then_some(real)
}

fn open(call: &Call, real: unsafe extern "C" fn()) -> Option<usize> {
    let handle = call.caller().and_then(|caller| call.make(real, &caller));
    match handle {
        None => UNSEEN_LOADS.store(true, Ordering::Relaxed),
        Some(0) => {}
        Some(_) => refresh(),
    }
    handle
}

/// The loader answers with replacements by itself. A function that forwards to another of its own
/// name is wrapped already, so it is given the real one.
fn look_up(call: &Call, real: unsafe extern "C" fn()) -> Option<usize> {
    let [handle, name, _] = call.arguments;
    // SAFETY: the second argument of `dlsym` and `dlvsym` is a C string.
    let name = Name::new(unsafe { CStr::from_ptr(name as *const _) });
    let hook = hook::named(name)?;
    if UNSEEN_LOADS.load(Ordering::Relaxed) {
        refresh();
    }
    if handle == libc::RTLD_DEFAULT as usize {
        return None;
    }
    let caller = call.caller()?;
    let own = caller.default_definition(name).map(|own| own.resolve());
    if handle != libc::RTLD_NEXT as usize && own.is_none() {
        return None;
    }
    let found = call.make(real, &caller)?;
    let forwarded = hook.behind(found).filter(|_| own != Some(found));
    Some(forwarded.unwrap_or(found))
}

impl Call {
    fn caller(&self) -> Option<Dynamic> {
        const RTLD_DL_LINKMAP: c_int = 2;
        let mut info = MaybeUninit::uninit();
        let mut map: *mut c_void = ptr::null_mut();
        let address = self.return_address as *const c_void;
        // SAFETY: a link map starts with the bias, the name and the dynamic section. The object
        // stays loaded, as it is waiting for this call to return.
        unsafe {
            libc::dladdr1(address, info.as_mut_ptr(), &mut map, RTLD_DL_LINKMAP);
            let &[bias, _, section] = map.cast::<[usize; 3]>().as_ref()?;
            Some(Dynamic::read(bias, section))
        }
    }

    /// Calls `real` so that it takes `caller` for its caller, if that can be done.
    fn make(&self, real: unsafe extern "C" fn(), caller: &Dynamic) -> Option<usize> {
        let epilogue = caller.fini_epilogue().filter(|_| !has_shadow_stack())?;
        let [first, second, third] = self.arguments;
        // SAFETY: these are the caller's own arguments, and `epilogue` leads back here.
        Some(unsafe { call_through(first, second, third, real, epilogue) })
    }
}

/// Runs `function` with `epilogue`, an `add rsp, 8; ret`, as its return address. `_fini` has no
/// unwind information, so a backtrace ends there instead of going astray.
#[unsafe(naked)]
unsafe extern "C" fn call_through(
    first: usize,
    second: usize,
    third: usize,
    function: unsafe extern "C" fn(),
    epilogue: usize,
) -> usize {
    naked_asm!("push 0", "push r8", "jmp rcx")
}

/// A CET shadow stack faults on a return address that no `call` pushed.
fn has_shadow_stack() -> bool {
    let mut pointer = 0usize;
    // SAFETY: without a shadow stack, and on older processors, the instruction does nothing.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer != 0
}

/// Programs find a library's folder from the address of one of its functions.
unsafe extern "C" fn dladdr<const COPY: usize>(address: usize, info: *mut Dl_info) -> c_int {
    let wrapped = hook::behind(address);
    // SAFETY: this replacement is running, and the caller gave `info` to be filled.
    unsafe {
        let found = DLADDR.get(COPY)(wrapped.map_or(address, |(_, real)| real), info);
        if let Some((hook, _)) = wrapped
            && found != 0
        {
            (*info).dli_sname = hook.name.text.as_ptr();
            (*info).dli_saddr = address as *mut c_void;
        }
        found
    }
}
