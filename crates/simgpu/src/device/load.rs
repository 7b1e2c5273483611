//! How busy an engine was in the last whole window of time.

const WINDOW_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Load {
    counted_until: u64,
    busy_until: u64,
    in_this_window: u64,
    in_last_window: u64,
}

impl Load {
    /// Notes work as it begins. Work that overlaps counts once.
    pub fn add(&mut self, begin: u64, end: u64) {
        self.count_until(begin);
        self.busy_until = self.busy_until.max(end);
    }

    pub fn percent(&mut self, now: u64) -> u64 {
        self.count_until(now);
        self.in_last_window * 100 / WINDOW_NS
    }

    fn count_until(&mut self, time: u64) {
        let time = time.max(self.counted_until);
        let busy = |from: u64, to: u64| to.min(self.busy_until).saturating_sub(from);
        let this_window = time - time % WINDOW_NS;
        if self.counted_until < this_window {
            let last_window = this_window - WINDOW_NS;
            self.in_last_window = if self.counted_until < last_window {
                busy(last_window, this_window)
            } else {
                self.in_this_window + busy(self.counted_until, this_window)
            };
            (self.in_this_window, self.counted_until) = (0, this_window);
        }
        self.in_this_window += busy(self.counted_until, time);
        self.counted_until = time;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn overlapping_work_counts_once_and_is_then_forgotten() {
        let mut load = Load::default();
        load.add(102 * MS, 108 * MS);
        load.add(104 * MS, 110 * MS);
        load.add(118 * MS, 125 * MS);
        assert_eq!(
            [119, 121, 141, 161].map(|ms| load.percent(ms * MS)),
            [0, 50, 25, 0]
        );
    }

    #[test]
    fn a_hung_kernel_is_full_load() {
        let mut load = Load::default();
        load.add(MS, u64::MAX);
        assert_eq!(load.percent(999 * MS), 100);
    }
}
