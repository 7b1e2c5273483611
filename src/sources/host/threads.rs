//! The life of threads.

use std::ffi::c_char;

use super::locks;
use crate::{
    os::shielded,
    record::{Definition, Kind},
    session::{self, Recorder},
    sources::wrap::{self, AnyFunction, Call, StackWords},
};

wrap::library! {
    api: Pthread, copies: 4;
    pub static CREATION(stack_words: 0) = {
        pthread_create(_, attr: ptr, start_routine: ptr, arg: ptr) -> i32 => create;
    }
    pub static HOOKS(stack_words: 0) = {
        pthread_join(thread: ptr) -> i32;
        pthread_tryjoin_np(thread: ptr) -> i32;
        pthread_timedjoin_np(thread: ptr) -> i32;
        pthread_clockjoin_np(thread: ptr) -> i32;
        pthread_detach(thread: ptr) -> i32;
        pthread_barrier_wait(barrier: ptr) -> i32;
        pthread_setname_np(thread: ptr, name: str) -> i32 => set_name;
    }
    static _NOT_A_SYMBOL(stack_words: 0) = {
        start_thread(arg: ptr, start_routine: ptr, thread: ptr, creator: cause) -> ptr;
    }
}

struct Start {
    routine: u64,
    argument: u64,
    /// The correlation id of its `pthread_create`, or 0.
    creator: u64,
    /// False for the tracer's own threads too, should their creation ever be wrapped.
    has_session: bool,
}

fn create(call: &mut Call) -> u64 {
    let start = Box::into_raw(Box::new(Start {
        routine: call[2],
        argument: call[3],
        creator: call.begin_with_flow(),
        has_session: super::has_session(),
    }));
    (call[2], call[3]) = (run as *const () as u64, start as u64);
    let result = call.forward();
    if result as u32 != 0 {
        // SAFETY: no thread has got it.
        drop(unsafe { Box::from_raw(start) });
    }
    call.end(&[]);
    result
}

/// `pthread_exit` and cancellation unwind through this.
unsafe extern "C-unwind" fn run(start: *mut Start) -> u64 {
    // SAFETY: `create` has left the box to this thread.
    let start = unsafe { *Box::from_raw(start) };
    prepare(start.has_session);
    // SAFETY: the routine takes one pointer, and ignores the other registers.
    unsafe {
        let routine = std::mem::transmute::<u64, AnyFunction<0>>(start.routine);
        let thread = libc::pthread_self();
        let words = [start.argument, start.routine, thread, start.creator, 0, 0];
        match start.has_session {
            true => ENTRIES[Wrapped::start_thread as usize].enter(
                routine,
                words,
                &StackWords([]),
                |call| call.record(&[]),
            ),
            false => routine(start.argument, 0, 0, 0, 0, 0, StackWords([])),
        }
    }
}

/// Gives this thread its ring while allocating is safe.
pub fn prepare(has_session: bool) {
    shielded(|| {
        let recorder = Recorder::current();
        locks::enrol(recorder);
        if has_session {
            let name = rustix::thread::name().unwrap_or_default();
            recorder.write_text(Kind::Thread, &[recorder.tid().into()], name.as_bytes());
        }
    });
}

fn set_name(call: &mut Call) -> u64 {
    // Afterwards, a detached thread may be gone.
    let tid = tid_of(call[0]);
    let result = call.record(&[]);
    if let Some(tid) = tid.filter(|_| result as u32 == 0 && TABLE.is_open()) {
        // SAFETY: the call has just read it.
        let name = unsafe { wrap::text(call[1] as *const c_char) };
        shielded(|| {
            let name = String::from_utf8_lossy(name).into_owned();
            session::define_if_started(&Definition::ThreadNamed(tid, name));
        });
    }
    result
}

/// The kernel makes the id of a thread's CPU clock from the thread's own.
fn tid_of(thread: libc::pthread_t) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the program is about to use the same handle.
    let result = unsafe { libc::pthread_getcpuclockid(thread, &mut clock) };
    (result == 0).then_some(!(clock >> 3) as u32)
}
