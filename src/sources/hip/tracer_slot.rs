//! HIP has one place for a tracer's callback. Another tool that asks for it gets it, as it would
//! untraced, and the user is told.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rocsys_rebind::{Hook, Real};

use super::callback::Callback;
use crate::{os::shielded, session};

pub type Register = unsafe extern "C" fn(Option<Callback>);

struct Claims {
    ours: Option<Callback>,
    theirs: Option<Callback>,
    is_told: bool,
}

static CLAIMS: Mutex<Claims> = Mutex::new(Claims {
    ours: None,
    theirs: None,
    is_told: false,
});
static REGISTER: Real<Register> = Real::new();
// SAFETY: that is the function's type.
static HOOKS: [Hook; 1] = [unsafe {
    Hook::new(
        c"hipRegisterTracerCallback",
        &REGISTER,
        &[other::<0>, other::<1>],
    )
}];

pub fn install() {
    rocsys_rebind::add(&HOOKS);
}

fn claims() -> MutexGuard<'static, Claims> {
    CLAIMS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Claims {
    fn settle(&mut self, register: Register) {
        // SAFETY: HIP takes any callback, or null.
        unsafe { register(self.theirs.or(self.ours)) };
        if self.ours.is_some() && self.theirs.is_some() && !self.is_told {
            self.is_told = true;
            session::tell_refusal(
                "another tool, such as PyTorch's profiler, has taken HIP's one tracer callback; \
                 HIP is not traced until it lets go. Route rocprofiler can share HIP",
            );
        }
    }
}

pub fn claim(register: Register, callback: Callback) {
    let mut claims = claims();
    claims.ours = Some(callback);
    claims.settle(register);
}

unsafe extern "C" fn other<const COPY: usize>(callback: Option<Callback>) {
    shielded(|| {
        let mut claims = claims();
        claims.theirs = callback;
        // SAFETY: this replacement is running.
        claims.settle(unsafe { REGISTER.get(COPY) });
    });
}
