//! The hooks that the tests observe: a pass adds 1000 to `answer`, or is counted in `SIGNALS`.

use rocsys_rebind::{Hook, Library, MAX_COPIES, Real};
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

pub static ANSWER: Real<unsafe extern "C" fn() -> c_int> = Real::new();
static SIGNAL: Real<unsafe extern "C" fn(usize) -> c_int> = Real::new();

pub static SIGNALS: AtomicI32 = AtomicI32::new(0);

/// The variable `identity` of the library behind each replacement of `answer`.
pub static IDENTITIES: [AtomicI32; MAX_COPIES] = [const { AtomicI32::new(0) }; MAX_COPIES];

unsafe extern "C" fn answer<const COPY: usize>() -> c_int {
    // SAFETY: this replacement is running.
    1000 + unsafe { ANSWER.get(COPY)() }
}

unsafe extern "C" fn signal<const COPY: usize>(condition: usize) -> c_int {
    // A locked addition would drown the cost of the hook itself in the benchmark.
    SIGNALS.store(
        SIGNALS.load(Ordering::Relaxed).wrapping_add(1),
        Ordering::Relaxed,
    );
    // SAFETY: this replacement is running, and passes its argument on.
    unsafe { SIGNAL.get(COPY)(condition) }
}

pub fn identity(library: &Library) -> Option<c_int> {
    // SAFETY: the tests' libraries define it as an `int`.
    Some(unsafe { library.symbol(c"identity")?.cast().read() })
}

fn note_identity(copy: usize, library: &Library) {
    IDENTITIES[copy].store(identity(library).unwrap_or(0), Ordering::Relaxed);
}

// SAFETY: the types are those of the C functions.
pub static HOOKS: [Hook; 2] = unsafe {
    [
        Hook::new(c"answer", &ANSWER, &[answer::<0>, answer::<1>, answer::<2>])
            .on_found(note_identity),
        Hook::new(c"pthread_cond_signal", &SIGNAL, &[signal::<0>, signal::<1>]),
    ]
};
