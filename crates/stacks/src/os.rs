//! System calls. The clocks and [`read_memory`] are safe in a signal handler.

use std::{io, mem};

pub fn checked<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

pub fn tid() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    let read = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    read.then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn boot_time() -> u64 {
    read_clock(libc::CLOCK_BOOTTIME).unwrap_or(0)
}

/// What `CLOCK_BOOTTIME` is ahead of `CLOCK_MONOTONIC`.
pub fn time_suspended() -> u64 {
    // Read in this order, a preemption in between can only make the difference too small.
    let difference = |_| boot_time().saturating_sub(read_clock(libc::CLOCK_MONOTONIC).unwrap_or(0));
    (0..3).map(difference).max().unwrap_or(0)
}

/// The kernel's encoding, which `pthread_getcpuclockid` also uses.
pub fn cpu_clock(tid: u32) -> libc::clockid_t {
    const SCHEDULER_TIME_OF_THREAD: i32 = 6;
    !(tid as i32) << 3 | SCHEDULER_TIME_OF_THREAD
}

pub fn cpu_time(tid: u32) -> Option<u64> {
    read_clock(cpu_clock(tid))
}

/// Copies this process's memory up to the first unreadable page, and never faults.
pub fn read_memory(address: u64, buffer: &mut [u8]) -> io::Result<&[u8]> {
    let iov_len = buffer.len();
    let to = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len,
    };
    let from = libc::iovec {
        iov_base: address as _,
        iov_len,
    };
    // SAFETY: `to` is the buffer, and the kernel checks `from`.
    let copied = checked(unsafe { libc::process_vm_readv(tid() as i32, &to, 1, &from, 1, 0) })?;
    Ok(&buffer[..copied as usize])
}

/// Every CPU to which the program could move a thread, whatever its affinity is now.
pub fn usable_cpus() -> io::Result<Vec<i32>> {
    type Mask = [u64; 128];
    let call = |number, mask: &mut Mask| {
        // SAFETY: the mask has the stated size, and only the calling thread is affected.
        checked(unsafe { libc::syscall(number, 0, size_of::<Mask>(), mask.as_mut_ptr()) })
    };
    let (mut before, mut usable) = ([0; 128], [0; 128]);
    call(libc::SYS_sched_getaffinity, &mut before)?;
    // The kernel cuts this down to the cpuset. Where it refuses, the program cannot move either.
    let _ = call(libc::SYS_sched_setaffinity, &mut [u64::MAX; 128]);
    call(libc::SYS_sched_getaffinity, &mut usable)?;
    let _ = call(libc::SYS_sched_setaffinity, &mut before);
    let cpus = 0..size_of::<Mask>() as i32 * 8;
    Ok(cpus
        .filter(|&cpu| usable[cpu as usize / 64] >> (cpu % 64) & 1 == 1)
        .collect())
}

pub fn lockable_bytes() -> usize {
    // SAFETY: zero is a valid limit, and `limit` is writable.
    unsafe {
        let mut limit: libc::rlimit = mem::zeroed();
        libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit);
        if libc::geteuid() == 0 {
            usize::MAX
        } else {
            limit.rlim_cur as usize
        }
    }
}

pub fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}
