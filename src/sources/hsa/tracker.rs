//! What is known of a running ROCr's queues, signals and work, from its start to its shutdown.
//!
//! Everything is behind one lock, and is forgotten under that lock before ROCr frees it.

use std::{
    ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicPtr, Ordering::SeqCst},
    },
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
    os::shielded,
    sources::{collector, is_on},
};

const LOOK_PERIOD: Duration = Duration::from_millis(10);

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

pub fn install() {
    extern "C" fn forget_parent() {
        CURRENT.store(ptr::null_mut(), SeqCst);
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(forget_parent)) };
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

impl Tracker {
    pub fn sweep(&mut self) {
        self.jobs.sweep(&mut self.signals);
    }

    /// Starts the thread that looks at queues and jobs, unless it runs.
    pub fn watch(&mut self) {
        if let Some(tracker) = current().filter(|_| !self.is_watched) {
            let mut told = Told::default();
            let look = move || look(tracker, &mut told);
            self.is_watched = collector::start("rocsys-queues", LOOK_PERIOD, look).is_ok();
        }
    }
}

/// False once ROCr has shut down.
fn look(tracker: &Mutex<Tracker>, told: &mut Told) -> bool {
    let running = lock(tracker).map(|mut tracker| {
        tracker.sweep();
        executing::look(&mut tracker)
    });
    let is_running = running.is_some();
    told.update(running.unwrap_or_default());
    is_running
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
