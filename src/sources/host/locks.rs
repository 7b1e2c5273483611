//! Waits for mutexes, read-write locks and spin locks.
//!
//! Allocators take these locks, so nothing here may allocate. That rules out giving a thread its
//! ring, and even thread-locals, whose lookup can grow a table after a `dlopen`.

use std::{
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use libc::{EBUSY, c_int};

use crate::{
    session::{self, Recorder},
    sources::wrap::{self, Call},
};

/// In glibc's mutex, whose layout its static initializers fix.
const KIND_WORD: usize = 4;
const ROBUST: u32 = 16;
const OWNER_BITS: u32 = 0x3fff_ffff;

/// Holds the recorder of each of the program's threads.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
static RECORDS_ALL: AtomicBool = AtomicBool::new(false);

wrap::library! {
    api: Lock, copies: 2;
    static WAITS(stack_words: 0) = {
        pthread_mutex_lock(mutex: ptr) -> i32 => |c| acquire(c, try_mutex);
        pthread_mutex_timedlock(mutex: ptr) -> i32 => |c| acquire_until(c, try_mutex, 1);
        pthread_mutex_clocklock(mutex: ptr, clockid: i32) -> i32 => |c| acquire_until(c, try_mutex, 2);
        pthread_rwlock_rdlock(rwlock: ptr) -> i32 => |c| acquire(c, try_read);
        pthread_rwlock_timedrdlock(rwlock: ptr) -> i32 => |c| acquire_until(c, try_read, 1);
        pthread_rwlock_clockrdlock(rwlock: ptr, clockid: i32) -> i32 => |c| acquire_until(c, try_read, 2);
        pthread_rwlock_wrlock(rwlock: ptr) -> i32 => |c| acquire(c, try_write);
        pthread_rwlock_timedwrlock(rwlock: ptr) -> i32 => |c| acquire_until(c, try_write, 1);
        pthread_rwlock_clockwrlock(rwlock: ptr, clockid: i32) -> i32 => |c| acquire_until(c, try_write, 2);
        pthread_spin_lock(lock: ptr) -> i32 => |c| acquire(c, try_spin);
    }
    static OTHERS(stack_words: 0) = {
        pthread_mutex_trylock(mutex: ptr) -> i32 => record;
        pthread_mutex_unlock(mutex: ptr) -> i32 => record;
        pthread_rwlock_tryrdlock(rwlock: ptr) -> i32 => record;
        pthread_rwlock_trywrlock(rwlock: ptr) -> i32 => record;
        pthread_rwlock_unlock(rwlock: ptr) -> i32 => record;
        pthread_spin_trylock(lock: ptr) -> i32 => record;
        pthread_spin_unlock(lock: ptr) -> i32 => record;
    }
}

pub fn install() {
    let mut key = 0;
    // SAFETY: the pointer is valid.
    if unsafe { libc::pthread_key_create(&mut key, None) } != 0 {
        return;
    }
    KEY.get_or_init(|| key);
    enrol(Recorder::current());
    rocsys_rebind::add(WAITS);
    if session::settings().is_some_and(|settings| settings.uncontended_locks) {
        RECORDS_ALL.store(true, Relaxed);
        rocsys_rebind::add(OTHERS);
    }
}

/// Lets this thread's locks be recorded whenever it has a ring.
pub fn enrol(recorder: &'static Recorder) {
    if let Some(&key) = KEY.get() {
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(key, ptr::from_ref(recorder).cast()) };
    }
}

/// `None` on the tracer's threads, and where the tracer was interrupted or took the lock itself.
#[inline]
fn ready_recorder() -> Option<&'static Recorder> {
    // SAFETY: the key exists, and holds null or what `enrol` was given on this thread.
    let recorder = unsafe {
        libc::pthread_getspecific(*KEY.get()?)
            .cast::<Recorder>()
            .as_ref()
    };
    recorder.filter(|recorder| session::has_ring(recorder))
}

#[inline(always)]
fn record(call: &mut Call) -> u64 {
    if let Some(recorder) = ready_recorder() {
        call.begin_on(recorder);
    }
    let result = call.forward();
    call.end(&[]);
    result
}

/// Every result but success comes from the function that the program called.
#[inline(always)]
fn acquire(call: &mut Call, try_first: unsafe fn(u64) -> Option<c_int>) -> u64 {
    if RECORDS_ALL.load(Relaxed) {
        return record(call);
    }
    // SAFETY: the table pairs each function with the attempt for its kind of lock.
    match unsafe { try_first(call[0]) } {
        Some(0) => 0,
        Some(EBUSY) => record(call),
        _ => call.forward(),
    }
}

/// A deadline that is not valid can be an error even where the lock is free.
fn acquire_until(call: &mut Call, try_first: unsafe fn(u64) -> Option<c_int>, index: usize) -> u64 {
    let clocks = [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC];
    // SAFETY: that argument is the deadline.
    let deadline = unsafe { (call[index] as *const libc::timespec).as_ref() };
    let is_valid = deadline.is_none_or(|time| (0..1_000_000_000).contains(&time.tv_nsec))
        && (index == 1 || clocks.contains(&(call[1] as c_int)));
    match is_valid {
        true => acquire(call, try_first),
        false => call.forward(),
    }
}

/// A robust mutex is only looked at: trying one that is not recoverable would leave it locked.
unsafe fn try_mutex(mutex: u64) -> Option<c_int> {
    // SAFETY: it is the program's mutex.
    unsafe {
        let word = |index| AtomicU32::from_ptr((mutex as *mut u32).add(index)).load(Relaxed);
        match word(KIND_WORD) & ROBUST {
            0 => Some(libc::pthread_mutex_trylock(mutex as *mut _)),
            _ => (word(0) & OWNER_BITS != 0).then_some(EBUSY),
        }
    }
}

unsafe fn try_read(rwlock: u64) -> Option<c_int> {
    // SAFETY: it is the program's lock.
    Some(unsafe { libc::pthread_rwlock_tryrdlock(rwlock as *mut _) })
}

unsafe fn try_write(rwlock: u64) -> Option<c_int> {
    // SAFETY: it is the program's lock.
    Some(unsafe { libc::pthread_rwlock_trywrlock(rwlock as *mut _) })
}

unsafe fn try_spin(lock: u64) -> Option<c_int> {
    // SAFETY: it is the program's lock.
    Some(unsafe { libc::pthread_spin_trylock(lock as *mut _) })
}
