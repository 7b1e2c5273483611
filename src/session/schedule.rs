//! The windows that the settings `delay`, `duration` and `repeat` open.
//!
//! Their edges act as a pause or a resume would. Until a session has a thread to wait for them, the
//! gate reads the clock, so a process that never records gets no thread.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use rocsys_settings::Settings;

use super::gate;
use crate::os::thread;

/// Times are nanoseconds. A window is open after an odd number of edges.
#[derive(Clone, Copy)]
struct Schedule {
    delay: u128,
    duration: Option<u128>,
    repeat: u64,
}

impl Schedule {
    /// When the edge that follows `passed` others comes.
    fn next_edge(self, passed: u64) -> Option<u128> {
        let Some(duration) = self.duration else {
            return (passed == 0).then_some(self.delay);
        };
        let (window, closes) = (passed / 2, u128::from(passed % 2));
        let opening = u128::from(window) * (self.delay + duration) + self.delay;
        (self.repeat == 0 || window < self.repeat).then_some(opening + closes * duration)
    }

    fn edges_until(self, time: u128) -> u64 {
        let Some(duration) = self.duration else {
            return (time >= self.delay).into();
        };
        let period = self.delay + duration;
        match (time / period) as u64 {
            window if self.repeat != 0 && window >= self.repeat => 2 * self.repeat,
            window => 2 * window + u64::from(time % period >= self.delay),
        }
    }
}

/// Unset if there is no edge to wait for.
static SCHEDULE: OnceLock<(Schedule, Instant)> = OnceLock::new();
static EDGES_APPLIED: AtomicU64 = AtomicU64::new(0);

/// Time counts from here.
pub fn begin(settings: &Settings) {
    let schedule = Schedule {
        delay: settings.delay.as_nanos(),
        duration: settings.duration.map(|duration| duration.as_nanos()),
        repeat: settings.repeat,
    };
    let passed = schedule.edges_until(0);
    EDGES_APPLIED.store(passed, SeqCst);
    if schedule.next_edge(passed).is_some() {
        SCHEDULE.get_or_init(|| (schedule, Instant::now()));
    }
    leave_to_the_gate();
    pause_as_set(settings);
}

/// Takes back the program's own pause or resume.
pub fn pause_as_set(settings: &Settings) {
    catch_up();
    super::change_pause(settings.paused || EDGES_APPLIED.load(SeqCst).is_multiple_of(2));
}

pub fn leave_to_the_gate() {
    gate::set_clocked(SCHEDULE.get().is_some());
}

/// Applies the latest edge, unless that is done.
pub fn catch_up() {
    if let Some((schedule, origin)) = SCHEDULE.get() {
        let passed = schedule.edges_until(origin.elapsed().as_nanos());
        if EDGES_APPLIED.fetch_max(passed, SeqCst) < passed {
            super::change_pause(passed.is_multiple_of(2));
        }
    }
}

pub fn start_timer() {
    let Some((schedule, origin)) = SCHEDULE.get() else {
        return;
    };
    let _ = thread::spawn_isolated("rocsys-windows", || {
        catch_up();
        gate::set_clocked(false);
        while let Some(edge) = schedule.next_edge(EDGES_APPLIED.load(SeqCst)) {
            let left = edge.saturating_sub(origin.elapsed().as_nanos());
            std::thread::sleep(Duration::from_nanos(left.try_into().unwrap_or(u64::MAX)));
            catch_up();
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_comes_before_each_window() {
        for (delay, duration, repeat, edges) in [
            (0, None, 1, &[0][..]),
            (5, None, 3, &[5]),
            (0, Some(2), 1, &[0, 2]),
            (5, Some(2), 2, &[5, 7, 12, 14]),
            (5, Some(2), 0, &[5, 7, 12, 14, 19, 21]),
        ] {
            let schedule = Schedule {
                delay,
                duration,
                repeat,
            };
            let found = (0..6).map_while(|passed| schedule.next_edge(passed));
            assert_eq!(found.collect::<Vec<_>>(), edges);
            for time in 0..25 {
                let passed = edges.iter().filter(|&&edge| edge <= time).count();
                assert_eq!(schedule.edges_until(time), passed as u64);
            }
        }
    }
}
