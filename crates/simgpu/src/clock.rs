//! The host's clock and the GPUs' counters.

const TICK_NS: u64 = 10;
pub const TICKS_PER_MS: u32 = (1_000_000 / TICK_NS) as u32;

pub fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// `CLOCK_BOOTTIME` in nanoseconds, rounded down to what a GPU's counter can express.
pub fn now() -> u64 {
    read(libc::CLOCK_BOOTTIME) / TICK_NS * TICK_NS
}

/// A GPU's counter at the time `ns`. Each has its own origin, so that a stamp which was not
/// translated, or was translated for another GPU, is visibly wrong.
pub fn ticks(gpu: usize, ns: u64) -> u64 {
    ns / TICK_NS + ((gpu as u64 + 1) << 40)
}
