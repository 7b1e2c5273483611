//! Chooses how to capture, and turns captures into samples.

use std::time::{Duration, Instant};

use crate::events::{Event, TASK_CLOCK};
use crate::perf::Perf;
use crate::threads::{self, Thread, Threads};
use crate::timers::Timers;
use crate::unwind::{Capture, STACK_BYTES, Stack, Walker};
use crate::{Error, HIGHEST_FREQUENCY, Options, Sample, os};

const LONGEST_INTERVAL: Duration = Duration::from_millis(20);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
/// How long the last poll may go on reading symbol tables.
const LAST_POLL: Duration = Duration::from_millis(30);
/// How often an event is taken to overflow, for the size of the buffers.
const OVERFLOWS_PER_SECOND: u32 = 2000;
const BLOCKED_STACK_BYTES: usize = 4 * STACK_BYTES;

enum Source {
    Perf(Perf),
    Timers(Timers),
}

/// Counts the periods of wall time.
struct WallClock {
    period_ns: u64,
    counted_until: u64,
}

/// Stays on the thread that started it, which needs an 8 MiB stack for demangling. Neither that
/// thread nor any whose name starts with `rocsys-` is sampled. A forked child is not sampled, and
/// must neither use nor drop this.
pub struct Sampler {
    source: Source,
    wall_clock: Option<WallClock>,
    threads: Threads,
    walker: Walker,
    paused: bool,
    lost: u64,
    notice: Option<String>,
}

impl Sampler {
    pub fn start(options: Options) -> Result<Self, Error> {
        let readable = [0_u8];
        os::read_memory(readable.as_ptr() as u64, &mut [0])
            .and(threads::list())
            .map_err(Error::Unreadable)?;
        let mut sampler = match options {
            Options::CpuTime { frequency } => Self::on_clock(frequency, false)?,
            Options::WallTime { frequency } => Self::on_clock(frequency, true)?,
            Options::Overflow { event, period } => Self::on_overflow(event, period)?,
        };
        sampler.cover_threads();
        Ok(sampler)
    }

    fn new(source: Source) -> Self {
        Self {
            source,
            wall_clock: None,
            threads: Threads::default(),
            walker: Walker::default(),
            paused: false,
            lost: 0,
            notice: None,
        }
    }

    fn on_clock(frequency: u32, wall_time: bool) -> Result<Self, Error> {
        if !(1..=HIGHEST_FREQUENCY).contains(&frequency) {
            return Err(Error::Frequency(frequency));
        }
        let period_ns = 1_000_000_000 / u64::from(frequency);
        let mut sampler = match Perf::start(TASK_CLOCK, period_ns, frequency) {
            Ok(perf) => Self::new(Source::Perf(perf)),
            Err(perf) => {
                let notice = Some(format!(
                    "perf_event_open is not available ({perf}), so running threads are sampled by \
                     CPU-time timers, at no more than the kernel's tick rate (often 250 Hz)"
                ));
                let timers = Timers::start(period_ns)
                    .map_err(|timers| Error::Unavailable { perf, timers })?;
                Self {
                    notice,
                    ..Self::new(Source::Timers(timers))
                }
            }
        };
        sampler.wall_clock = wall_time.then(|| WallClock {
            period_ns,
            counted_until: os::boot_time(),
        });
        Ok(sampler)
    }

    fn on_overflow(name: String, period: u64) -> Result<Self, Error> {
        let event = Event::named(&name).ok_or(Error::UnknownEvent(name))?;
        if !(1..=i64::MAX as u64).contains(&period) {
            return Err(Error::Period(period));
        }
        let perf = Perf::start(event, period, OVERFLOWS_PER_SECOND).map_err(|cause| match cause
            .raw_os_error()
        {
            Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL) => {
                Error::MissingEvent(event.name)
            }
            _ => Error::EventRefused {
                event: event.name,
                cause,
            },
        })?;
        Ok(Self::new(Source::Perf(perf)))
    }

    /// Something that the user should be told. Ask after the start and after each poll.
    pub fn take_notice(&mut self) -> Option<String> {
        self.notice.take()
    }

    /// How many samples have found no room so far.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// How long to sleep between polls: 20 ms, or less if the buffers would not last.
    pub fn interval(&self) -> Duration {
        match &self.source {
            Source::Perf(perf) => {
                (perf.time_to_fill() / 3).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
            }
            Source::Timers(_) => LONGEST_INTERVAL,
        }
    }

    /// While paused, nothing is captured and no signal is sent. Earlier samples stay for `poll`.
    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.paused, paused) == paused {
            return;
        }
        if let Some(clock) = &mut self.wall_clock {
            clock.counted_until = os::boot_time();
        }
        match &self.source {
            Source::Perf(perf) => perf.set_paused(paused),
            Source::Timers(_) => self.cover_threads(),
        }
    }

    /// Hands over the samples since the last poll.
    pub fn poll(&mut self, mut each: impl FnMut(&Sample)) {
        self.threads.begin_poll();
        self.walker.modules.begin_poll();
        let mut stack = Stack::default();
        let walker = &mut self.walker;
        let mut unwind = |threads: &mut Threads, capture: Capture| {
            let thread = threads.refreshed(capture.tid);
            if !thread.ours {
                walker.walk(&capture, &mut stack);
                deliver(walker, thread, &capture, Some(&stack), &mut each);
            }
        };
        self.lost += match &mut self.source {
            Source::Perf(perf) => perf.drain(&mut self.threads, unwind),
            Source::Timers(timers) => timers.drain(|capture| unwind(&mut self.threads, capture)),
        };
        self.cover_threads();
        self.sample_blocked_threads(&mut each);
    }

    /// The last poll, which is quick. Returns how many samples were lost in all.
    pub fn finish(mut self, each: impl FnMut(&Sample)) -> u64 {
        self.set_paused(true);
        self.walker.modules.deadline = Some(Instant::now() + LAST_POLL);
        self.poll(each);
        match &self.source {
            Source::Perf(perf) => self.lost.max(perf.lost_in_all()),
            Source::Timers(_) => self.lost,
        }
    }

    fn cover_threads(&mut self) {
        let Source::Timers(timers) = &mut self.source else {
            return;
        };
        if !self.paused && timers.signal_is_still_ours() {
            timers.cover(&program_threads(), &mut self.threads);
        } else if timers.uncover() && !self.paused {
            self.notice = Some(
                "running threads are no longer sampled, because the program took over SIGURG"
                    .into(),
            );
        }
    }

    fn sample_blocked_threads(&mut self, each: &mut impl FnMut(&Sample)) {
        let Some(clock) = self.wall_clock.as_mut().filter(|_| !self.paused) else {
            return;
        };
        let periods = (os::boot_time() - clock.counted_until) / clock.period_ns;
        if periods == 0 {
            return;
        }
        clock.counted_until += periods * clock.period_ns;
        let weight = periods.try_into().unwrap_or(u32::MAX);
        let mut buffer = vec![];
        for tid in program_threads() {
            let thread = self.threads.refreshed(tid);
            if thread.ours {
                continue;
            }
            let mut capture = Capture {
                tid,
                time: os::boot_time(),
                weight,
                ..Capture::default()
            };
            if thread.waiting.is_none() {
                let before = os::cpu_time(tid);
                let Some(registers) = threads::blocked_at(tid) else {
                    continue;
                };
                buffer.resize(BLOCKED_STACK_BYTES, 0);
                capture.registers = registers;
                capture.stack = os::read_memory(registers.sp, &mut buffer).unwrap_or_default();
                // If it woke meanwhile, the copy may be torn.
                if os::cpu_time(tid) != before {
                    continue;
                }
                self.walker
                    .walk(&capture, thread.waiting.insert(Stack::default()));
            }
            deliver(&mut self.walker, thread, &capture, None, each);
        }
    }
}

fn program_threads() -> Vec<u32> {
    let (mut tids, own) = (threads::list().unwrap_or_default(), os::tid());
    tids.retain(|&tid| tid != own);
    tids
}

/// Without a `running` stack, the sample shows where the thread waits.
fn deliver(
    walker: &mut Walker,
    thread: &Thread,
    capture: &Capture,
    running: Option<&Stack>,
    each: &mut impl FnMut(&Sample),
) {
    let Some(stack) = running.or(thread.waiting.as_ref()) else {
        return;
    };
    each(&Sample {
        tid: capture.tid,
        thread_name: &thread.name,
        time: capture.time,
        weight: capture.weight,
        blocked: running.is_none(),
        stack: &stack.frames,
        whole: stack.whole,
        new_frames: &walker.modules.new_frames,
        usage: thread.usage,
    });
    walker.modules.new_frames.clear();
}
