//! Raw ticks for the program's threads, and their conversion to trace time for the writer.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

static USE_TSC: AtomicBool = AtomicBool::new(false);

/// Ticks come from the TSC only if the kernel trusts it to be steady and equal on all cores.
/// Call this before the first tick that is kept.
pub fn choose_source() {
    let source = fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    USE_TSC.store(source.is_ok_and(|name| name == b"tsc\n"), Relaxed);
}

#[inline(always)]
pub fn tick() -> u64 {
    if USE_TSC.load(Relaxed) {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { std::arch::x86_64::_rdtsc() }
    } else {
        tick_without_tsc()
    }
}

#[cold]
fn tick_without_tsc() -> u64 {
    now_ns(ClockId::Boottime)
}

pub fn now_ns(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// One moment, as a tick and in `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moment {
    pub tick: u64,
    pub ns: u64,
}

impl Moment {
    /// The tightest of a few readings, since the thread may be preempted during one.
    pub fn now() -> Self {
        let read = || {
            let (before, ns, after) = (tick(), now_ns(ClockId::Boottime), tick());
            let tick = before.midpoint(after);
            (after.abs_diff(before), Self { tick, ns })
        };
        let readings = [read(), read(), read()].into_iter();
        let tightest = readings.min_by_key(|(spread, _)| *spread);
        tightest.expect("there are readings").1
    }

    /// Nanoseconds per tick between two moments, with 32 binary places.
    fn rate_until(self, later: Self) -> i64 {
        let ticks = later.tick.saturating_sub(self.tick).max(1);
        ((u128::from(later.ns.saturating_sub(self.ns)) << 32) / u128::from(ticks)) as i64
    }
}

/// Converts ticks by interpolating between the last two moments, because the two clocks drift.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timebase {
    first: Moment,
    previous: Moment,
    latest: Moment,
    recent_rate: i64,
    overall_rate: i64,
}

impl Timebase {
    pub fn new(first: Moment, second: Moment) -> Self {
        let rate = first.rate_until(second);
        Self {
            first,
            previous: first,
            latest: second,
            recent_rate: rate,
            overall_rate: rate,
        }
    }

    pub fn advance(&mut self, now: Moment) {
        self.previous = std::mem::replace(&mut self.latest, now);
        self.recent_rate = self.previous.rate_until(now);
        self.overall_rate = self.first.rate_until(now);
    }

    /// No tick converts to an earlier time.
    pub fn origin_ns(&self) -> u64 {
        self.first.ns
    }

    pub fn latest_ns(&self) -> u64 {
        self.latest.ns
    }

    #[inline]
    pub fn ns(&self, tick: u64) -> u64 {
        if !(self.previous.tick..=self.latest.tick).contains(&tick) {
            return self.extrapolated(tick);
        }
        let elapsed = u128::from(tick - self.previous.tick) * u128::from(self.recent_rate as u64);
        self.previous.ns.wrapping_add((elapsed >> 32) as u64)
    }

    #[cold]
    fn extrapolated(&self, tick: u64) -> u64 {
        let anchor = match tick < self.previous.tick {
            true => self.previous,
            false => self.latest,
        };
        let ticks = tick.wrapping_sub(anchor.tick) as i64;
        let elapsed = (i128::from(ticks) * i128::from(self.overall_rate)) >> 32;
        let ns = anchor.ns.saturating_add_signed(elapsed as i64);
        ns.max(self.first.ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_drift_and_extrapolates_at_the_overall_rate() {
        let at = |tick, ns| Moment { tick, ns };
        let mut timebase = Timebase::new(at(1000, 5000), at(5000, 6000));
        timebase.advance(at(9000, 9000));
        assert_eq!(timebase.ns(7000), 7500);
        assert_eq!(timebase.ns(9100), 9050);
        assert_eq!(timebase.ns(4900), 5950);
        assert_eq!(timebase.ns(0), 5000);
    }
}
