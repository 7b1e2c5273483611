//! What is known of a running ROCr's queues, signals and work, from its start to its shutdown.
//!
//! Everything is behind one lock, and is forgotten under that lock before ROCr frees it.

use std::{
    ffi::{c_int, c_void},
    ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicPtr, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use rocsys_settings::Source;

use super::{
    caller::Callers,
    copies,
    executing::{self, Told},
    jobs::{self, Jobs},
    queues::{self, Queues},
    runtime::{SUCCESS, Status},
    signals::{self, Signals},
    table::{Tables, originals},
};
use crate::{
    os::{self, shielded},
    session,
    sources::{collect_finished_work, is_on},
};

const LOOK_PERIOD: Duration = Duration::from_millis(10);
/// How many milliseconds an exit waits for the lock, which its own thread may hold.
const EXIT_PATIENCE_MS: u32 = 100;

originals! {
    INIT = hsa_init();
    SHUT_DOWN = hsa_shut_down();
}

#[derive(Default)]
pub struct Tracker {
    pub callers: Callers,
    pub signals: Signals,
    pub queues: Queues,
    pub jobs: Jobs,
    /// Calls of `hsa_init` less those of `hsa_shut_down`.
    users: u32,
    is_watched: bool,
}

/// A pointer, so that a forked child can leave behind a lock that some thread held.
static CURRENT: AtomicPtr<Mutex<Tracker>> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(), library: *mut c_void) -> c_int;
}

/// Call this after the session is armed, so that these handlers run just before its own.
pub fn install() {
    extern "C" fn at_exit(_: c_int, _: *mut c_void) {
        collect_finished_work();
    }
    extern "C" fn forget_parent() {
        CURRENT.store(ptr::null_mut(), SeqCst);
    }
    // SAFETY: the handlers take what these functions pass, and the library is never unloaded.
    unsafe {
        on_exit(at_exit, ptr::null_mut());
        __cxa_at_quick_exit(collect_finished_work, ptr::null_mut());
        libc::pthread_atfork(None, None, Some(forget_parent));
    }
}

/// The work that is timed here. The rest is the SDK's to time, for us or for another tool.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    All,
    Copies,
    Nothing,
}

pub fn wrap(tables: &mut Tables, share: Share) -> Option<()> {
    let tracker = Tracker {
        users: 1,
        ..Tracker::default()
    };
    CURRENT.store(Box::into_raw(Box::new(Mutex::new(tracker))), SeqCst);
    if share != Share::Nothing && (is_on(Source::Kernel) || is_on(Source::Copy)) {
        INIT.replace(tables, init);
        SHUT_DOWN.replace(tables, shut_down);
        jobs::connect(tables)?;
        signals::wrap(tables)?;
        if share == Share::All {
            queues::wrap(tables)?;
        }
        copies::wrap(tables)?;
    }
    Some(())
}

fn current() -> Option<&'static Mutex<Tracker>> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { CURRENT.load(SeqCst).as_ref() }
}

/// False in a forked child, which only has a copy of its parent's ROCr.
pub fn is_own_runtime() -> bool {
    current().is_some()
}

fn lock(tracker: &Mutex<Tracker>) -> Option<MutexGuard<'_, Tracker>> {
    Some(tracker.lock().unwrap_or_else(PoisonError::into_inner)).filter(|one| one.users > 0)
}

/// `None` if ROCr is not running in this process.
pub fn with<T>(work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
    shielded(|| Some(work(&mut *lock(current()?)?))).flatten()
}

/// Records all work that has finished, before the process goes.
pub fn flush() {
    shielded(|| {
        let tracker = current().filter(|_| session::is_started())?;
        let mut tracker = (0..EXIT_PATIENCE_MS).find_map(|_| {
            let wait = |_: &_| thread::sleep(Duration::from_millis(1));
            tracker.try_lock().inspect_err(wait).ok()
        })?;
        tracker.sweep();
        Some(())
    });
}

impl Tracker {
    pub fn sweep(&mut self) {
        self.jobs.sweep(&mut self.signals);
    }

    /// Starts the thread that looks at queues and jobs, unless it runs.
    pub fn watch(&mut self) {
        if let Some(tracker) = current().filter(|_| !self.is_watched) {
            // It shares the program's descriptors, because ROCr asks its driver for the time.
            self.is_watched = os::thread::spawn("rocsys-queues", || watch(tracker)).is_ok();
        }
    }
}

fn watch(tracker: &Mutex<Tracker>) {
    let mut told = Told::default();
    while session::is_live() {
        thread::sleep(LOOK_PERIOD);
        let Some(running) = lock(tracker).map(|mut tracker| {
            tracker.sweep();
            executing::look(&mut tracker)
        }) else {
            return told.update(Default::default());
        };
        told.update(running);
    }
}

/// Only the calls that find ROCr running come through its table.
unsafe extern "C-unwind" fn init() -> Status {
    // SAFETY: the function takes nothing.
    let status = unsafe { INIT.get()() };
    with(|tracker| tracker.users += u32::from(status == SUCCESS));
    status
}

unsafe extern "C-unwind" fn shut_down() -> Status {
    with(|tracker| {
        tracker.sweep();
        tracker.users -= 1;
        if tracker.users == 0 {
            tracker.signals.destroy_spare();
            *tracker = Tracker::default();
        }
    });
    // SAFETY: the function takes nothing.
    unsafe { SHUT_DOWN.get()() }
}
