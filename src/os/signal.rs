//! A wake-up call between threads that takes no lock, so that a signal handler may use it.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use rustix::{io::Errno, thread::futex};

#[derive(Default)]
pub struct Signal {
    count: AtomicU32,
    sleepers: AtomicU32,
}

impl Signal {
    /// Read this before checking the condition that is waited for.
    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    pub fn notify(&self) {
        self.count.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            let _ = futex::wake(&self.count, futex::Flags::PRIVATE, i32::MAX as u32);
        }
    }

    /// Sleeps unless notified since `count` was read. False if the time ran out.
    pub fn wait(&self, count: u32, timeout: Duration) -> bool {
        let timeout = futex::Timespec::try_from(timeout).ok();
        self.sleepers.fetch_add(1, SeqCst);
        let result = futex::wait(&self.count, futex::Flags::PRIVATE, count, timeout.as_ref());
        self.sleepers.fetch_sub(1, SeqCst);
        result != Err(Errno::TIMEDOUT)
    }
}
