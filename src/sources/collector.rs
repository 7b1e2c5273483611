//! A thread that records finished GPU work on a timer, and once more before the process goes.

use std::{
    io, process,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use crate::{
    os::{self, Signal},
    session,
};

/// How long a process that is about to go waits for the thread.
const PATIENCE: Duration = Duration::from_millis(200);

/// A route has one at a time, but that of a ROCr which has shut down may not have noticed yet.
#[derive(Default)]
struct Collectors {
    running: AtomicU32,
    asked: Signal,
    done: Signal,
}

static COLLECTORS: LazyLock<Collectors> = LazyLock::new(Collectors::default);
/// The process that has them. A forked child does not.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Runs `collect` until it returns false. The thread shares the program's descriptors, because
/// ROCr asks its driver for the time.
pub fn start(
    name: &str,
    period: Duration,
    mut collect: impl FnMut() -> bool + Send + 'static,
) -> io::Result<()> {
    let Collectors {
        running,
        asked,
        done,
    } = &*COLLECTORS;
    OWNER.store(process::id(), SeqCst);
    running.fetch_add(1, SeqCst);
    let leave = || {
        running.fetch_sub(1, SeqCst);
        done.notify();
    };
    let run = move || {
        let mut seen = asked.count();
        while session::is_live() && collect() {
            done.notify();
            asked.wait(seen, period);
            seen = asked.count();
        }
        leave();
    };
    os::thread::spawn(name, run).inspect_err(|_| leave())
}

pub fn is_in_this_process() -> bool {
    OWNER.load(SeqCst) == process::id()
}

/// Has the thread collect what has finished by now. This is safe in a signal handler.
pub fn catch_up() {
    let deadline = Instant::now() + PATIENCE;
    // The first round to end may have begun too early.
    for _ in (0..2).filter(|_| is_in_this_process()) {
        let done = COLLECTORS.done.count();
        if COLLECTORS.running.load(SeqCst) > 0 {
            COLLECTORS.asked.notify();
            let left = deadline.saturating_duration_since(Instant::now());
            COLLECTORS.done.wait(done, left);
        }
    }
}
