//! The thread that plays the GPUs.
//!
//! A doorbell is plain memory here, so it has to be polled. The thread spins for a moment after
//! work, then naps ever longer. It never yields: on a busy machine that gives away milliseconds.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{hint, io, ptr};

use super::Device;
use crate::clock;

const SPIN_NS: u64 = 20_000;
const SHORTEST_NAP_NS: u64 = 40_000;
const LONGEST_NAP_NS: u64 = 2_000_000;

struct Shared {
    device: Mutex<Device>,
    /// Threads that want the lock, which a busy device thread would otherwise always win.
    callers: AtomicUsize,
}

pub struct DeviceThread {
    shared: Arc<Shared>,
    thread: Thread,
}

impl DeviceThread {
    pub fn spawn(device: Device) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            device: Mutex::new(device),
            callers: AtomicUsize::new(0),
        });
        let theirs = Arc::clone(&shared);
        let builder = thread::Builder::new().name("simgpu".into());
        let handle = with_signals_blocked(|| builder.spawn(move || theirs.run()))?;
        Ok(Self {
            shared,
            thread: handle.thread().clone(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, Device> {
        self.shared.callers.fetch_add(1, Ordering::Relaxed);
        let device = self.shared.lock();
        self.shared.callers.fetch_sub(1, Ordering::Relaxed);
        device
    }

    /// Cuts a nap short.
    pub fn wake(&self) {
        self.thread.unpark();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Device> {
        self.device.lock().expect("the device is intact")
    }

    fn run(&self) {
        // SAFETY: this only makes the calling thread's sleeps more exact.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1usize) };
        let mut quiet_since = 0;
        loop {
            let Some(progress) = self.lock().run() else {
                thread::park();
                continue;
            };
            let now = clock::now();
            if progress.expects_more {
                quiet_since = now;
            }
            let until_due = progress.due.map(|due| due.saturating_sub(now));
            // What one queue has finished may have unblocked another.
            let until_due = if progress.worked { Some(0) } else { until_due };
            match nap_ns(now - quiet_since, until_due) {
                0 if self.callers.load(Ordering::Relaxed) == 0 => hint::spin_loop(),
                nap => thread::park_timeout(Duration::from_nanos(nap.max(SPIN_NS))),
            }
        }
    }
}

fn nap_ns(idle_ns: u64, until_due: Option<u64>) -> u64 {
    let poll = (idle_ns / 4).clamp(SHORTEST_NAP_NS, LONGEST_NAP_NS);
    match until_due {
        Some(wait) if wait < SPIN_NS => 0,
        Some(wait) => wait.min(poll),
        None if idle_ns < SPIN_NS => 0,
        None => poll,
    }
}

/// A thread that `spawn` starts inherits the mask, and so never takes the program's signals.
fn with_signals_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spins_only_just_after_work_or_just_before_its_end() {
        assert_eq!(nap_ns(0, None), 0);
        assert_eq!(nap_ns(u64::MAX, Some(5_000)), 0);
        assert_eq!(nap_ns(0, Some(u64::MAX)), SHORTEST_NAP_NS);
        assert_eq!(nap_ns(u64::MAX, Some(300_000)), 300_000);
        assert_eq!(nap_ns(u64::MAX, Some(u64::MAX)), LONGEST_NAP_NS);
        assert_eq!(nap_ns(u64::MAX, None), LONGEST_NAP_NS);
    }
}
