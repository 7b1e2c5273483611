//! `librocsys_perfetto.so`: every symbol that the tracer exports to a process.

use std::{
    ffi::{c_char, c_int, c_void},
    sync::atomic::{AtomicBool, Ordering},
};

use tracer::preload::c;

unsafe extern "C" {
    static environ: *const c_void;
}

#[ctor::ctor(unsafe)]
fn arm_once() {
    static ARMED: AtomicBool = AtomicBool::new(false);
    // A library that does not need libc can start before libc has set the environment.
    // SAFETY: libc defines the variable.
    if !unsafe { environ }.is_null() && !ARMED.swap(true, Ordering::Relaxed) {
        tracer::preload::arm_from_environment();
    }
}

/// Every library calls this before its constructors, and the program's libraries start before a
/// preloaded one does.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    arm_once();
    rocsys_rebind::refresh();
}

/// ROCr calls [`OnLoad`] in every loaded library that has this symbol.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 100;

/// # Safety
/// `tables` is ROCr's `HsaApiTable`.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(tables: *mut c_void) -> bool {
    // SAFETY: ROCr passes its tables, while it starts.
    unsafe { tracer::preload::on_load(tables) };
    true
}

macro_rules! export {
    ($($export:ident = $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        /// # Safety
        /// See `include/rocsys_perfetto.h`.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export($($argument: $type),*) $(-> $result)? {
            let function: unsafe extern "C" fn($($type),*) $(-> $result)? = c::$name;
            // SAFETY: as the caller promises.
            unsafe { function($($argument),*) }
        }
    )*};
}
tracer::with_c_functions!(export);
