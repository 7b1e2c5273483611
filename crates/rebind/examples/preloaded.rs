//! A library to preload. It installs its hooks at start if `HOOK_AT_START` is set.

mod hooks;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

static LAST_HEARD: AtomicI32 = AtomicI32::new(0);

#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    unsafe extern "C" {
        static environ: usize;
    }
    static STARTED: AtomicBool = AtomicBool::new(false);
    // A library that does not depend on libc can get here before libc has set the environment.
    // SAFETY: libc defines the variable.
    if unsafe { environ } != 0
        && !STARTED.swap(true, Ordering::Relaxed)
        && std::env::var_os("HOOK_AT_START").is_some()
    {
        install_hooks();
    }
    rocsys_rebind::refresh();
}

#[unsafe(no_mangle)]
extern "C" fn install_hooks() {
    rocsys_rebind::install(&hooks::HOOKS);
}

#[unsafe(no_mangle)]
extern "C" fn start_listening() {
    rocsys_rebind::listen(|library| {
        if let Some(identity) = hooks::identity(library) {
            LAST_HEARD.store(identity, Ordering::Relaxed);
            install_hooks();
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn take_last_heard() -> c_int {
    LAST_HEARD.swap(0, Ordering::Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn identity_behind(copy: c_int) -> c_int {
    hooks::IDENTITIES[copy as usize].load(Ordering::Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn answer_was_missed() -> c_int {
    hooks::ANSWER.missed().into()
}

#[unsafe(no_mangle)]
extern "C" fn take_signals() -> c_int {
    hooks::SIGNALS.swap(0, Ordering::Relaxed)
}
