//! Capture by a CPU-time timer for each thread, where `perf_event_open` is denied.
//!
//! The kernel raises such a timer's signal as the thread returns to user space, so it
//! interrupts no system call.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};
use std::{fs, io, mem, ptr};

use rustc_hash::FxHashMap;

use crate::os::{self, checked};
use crate::threads::Threads;
use crate::unwind::{Capture, Registers, STACK_BYTES};

/// Ignored by default, so a program that resets its handlers survives it. Few programs use it.
pub const SIGNAL: c_int = libc::SIGURG;
const SLOTS_PER_CPU: usize = 32;
const MOST_SLOTS: usize = 1024;

const FREE: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

struct Slot {
    state: AtomicU8,
    contents: UnsafeCell<Contents>,
}

// SAFETY: the contents belong to the handler that made the state FILLING, and while it is FULL
// to the one `Timers`.
unsafe impl Sync for Slot {}

#[derive(Default)]
struct Contents {
    capture: Capture<'static>,
    stack: Vec<u8>,
    filled: usize,
}

/// Never freed, since a handler may still be running when sampling ends.
static SLOTS: OnceLock<Vec<Slot>> = OnceLock::new();
static LOST: AtomicU64 = AtomicU64::new(0);
static IN_USE: AtomicBool = AtomicBool::new(false);

pub struct Timers {
    period_ns: u64,
    by_thread: FxHashMap<u32, Timer>,
}

impl Timers {
    pub fn start(period_ns: u64) -> io::Result<Self> {
        if !fires_only_in_user_space(&fs::read_to_string("/proc/sys/kernel/osrelease")?) {
            return Err(io::Error::other(
                "before Linux 5.10 they interrupt system calls",
            ));
        }
        if ![libc::SIG_DFL, our_handler()].contains(&current_handler()) {
            return Err(io::Error::other("the program uses SIGURG"));
        }
        let count = (os::usable_cpus()?.len() * SLOTS_PER_CPU).min(MOST_SLOTS);
        drop(Timer::create(os::tid())?);
        if IN_USE.swap(true, Ordering::Acquire) {
            return Err(io::Error::other("another sampler uses them"));
        }
        let timers = Self {
            period_ns,
            by_thread: FxHashMap::default(),
        };
        let slot = |_| Slot {
            state: FREE.into(),
            contents: Contents {
                stack: vec![0; STACK_BYTES],
                ..Contents::default()
            }
            .into(),
        };
        SLOTS.get_or_init(|| (0..count).map(slot).collect());
        // SAFETY: zero is a valid action, and the handler has the signature for SA_SIGINFO.
        checked(unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = our_handler();
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // A handler of the program's that jumps out of ours would leave a slot taken.
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(SIGNAL, &action, ptr::null_mut())
        })?;
        Ok(timers)
    }

    pub fn signal_is_still_ours(&self) -> bool {
        current_handler() == our_handler()
    }

    /// Leaves a timer on just those of `tids` that take the signal at once. On another, it would
    /// stay pending and turn up in `sigwait` or `ppoll`.
    pub fn cover(&mut self, tids: &[u32], threads: &mut Threads) {
        let mut before = mem::take(&mut self.by_thread);
        for &tid in tids {
            let thread = threads.refreshed(tid);
            if thread.ours || thread.blocks_timer_signal {
                continue;
            }
            let timer = before
                .remove(&tid)
                .or_else(|| Timer::create(tid).ok()?.armed(self.period_ns));
            self.by_thread.extend(timer.map(|timer| (tid, timer)));
        }
    }

    /// Deletes the timers. Returns whether there were any.
    pub fn uncover(&mut self) -> bool {
        !mem::take(&mut self.by_thread).is_empty()
    }

    /// Hands over what has been captured, oldest first. Returns how many samples were lost.
    pub fn drain(&mut self, mut each: impl FnMut(Capture)) -> u64 {
        let slots = SLOTS.get().into_iter().flatten();
        let full = slots.filter(|slot| slot.state.load(Ordering::Acquire) == FULL);
        // SAFETY: no handler touches a full slot.
        let mut full: Vec<_> = full
            .map(|slot| (&slot.state, unsafe { &*slot.contents.get() }))
            .collect();
        full.sort_unstable_by_key(|(_, contents)| contents.capture.time);
        for (state, contents) in full {
            each(Capture {
                stack: &contents.stack[..contents.filled],
                ..contents.capture
            });
            state.store(FREE, Ordering::Release);
        }
        LOST.swap(0, Ordering::Relaxed)
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.uncover();
        self.drain(|_| {});
        IN_USE.store(false, Ordering::Release);
    }
}

fn fires_only_in_user_space(release: &str) -> bool {
    let numbers = release.split(|c: char| !c.is_ascii_digit());
    numbers
        .map_while(|number| number.parse::<u32>().ok())
        .ge([5, 10])
}

fn our_handler() -> usize {
    on_signal as *const () as usize
}

fn current_handler() -> usize {
    // SAFETY: zero is a valid action, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(SIGNAL, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Takes no lock, allocates nothing and uses no thread-local storage of ours.
extern "C" fn on_signal(_: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    if info.si_code != libc::SI_TIMER {
        return;
    }
    let claim = |slot: &&Slot| {
        slot.state
            .compare_exchange(FREE, FILLING, Ordering::Acquire, Ordering::Relaxed)
            .is_ok()
    };
    let Some(slot) = SLOTS.get().into_iter().flatten().find(claim) else {
        LOST.fetch_add(1, Ordering::Relaxed);
        return;
    };
    let register = |number: c_int| context.uc_mcontext.gregs[number as usize] as u64;
    let registers = Registers {
        ip: register(libc::REG_RIP),
        sp: register(libc::REG_RSP),
        bp: Some(register(libc::REG_RBP)),
    };
    // SAFETY: the slot is claimed, errno is this thread's, and a timer's information has its
    // overrun count where that of `kill` has the user id.
    unsafe {
        let errno = *libc::__errno_location();
        let contents = &mut *slot.contents.get();
        let weight = info.si_uid().saturating_add(1);
        contents.capture = Capture {
            tid: os::tid(),
            time: os::boot_time(),
            weight,
            registers,
            stack: &[],
        };
        contents.filled = os::read_memory(registers.sp, &mut contents.stack).map_or(0, <[u8]>::len);
        *libc::__errno_location() = errno;
    }
    slot.state.store(FULL, Ordering::Release);
}

/// The kernel's id. Before glibc 2.34 the wrappers are in librt, which the program may lack.
struct Timer(c_int);

impl Timer {
    fn create(tid: u32) -> io::Result<Self> {
        let mut id: c_int = 0;
        // SAFETY: zero is a valid event, and `id` is writable.
        checked(unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = SIGNAL;
            event.sigev_notify_thread_id = tid as c_int;
            libc::syscall(libc::SYS_timer_create, os::cpu_clock(tid), &event, &mut id)
        })?;
        Ok(Self(id))
    }

    fn armed(self, period_ns: u64) -> Option<Self> {
        let period = libc::timespec {
            tv_sec: (period_ns / 1_000_000_000) as i64,
            tv_nsec: (period_ns % 1_000_000_000) as i64,
        };
        let times = libc::itimerspec {
            it_interval: period,
            it_value: period,
        };
        // SAFETY: the timer is ours, and `times` is readable.
        let result = unsafe {
            libc::syscall(
                libc::SYS_timer_settime,
                self.0,
                0,
                &times,
                ptr::null::<c_void>(),
            )
        };
        (result == 0).then_some(self)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

#[test]
fn kernels_that_would_interrupt_system_calls_are_told_apart() {
    let releases = [
        "4.18.0-553.el8",
        "5.4.0",
        "5.10.0",
        "5.14.0-427.el9",
        "6.1-rc1\n",
    ];
    assert_eq!(
        releases.map(fires_only_in_user_space),
        [false, false, true, true, true]
    );
}
