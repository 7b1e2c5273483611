//! One sampler of the process's threads, and the records that it yields.

use std::{ops::Range, path::Path, time::Duration};

use rocsys_settings::{SampleClock, Settings, Source};
use rocsys_stacks::{Options, Sample, Sampler};
use rustc_hash::FxHashSet;

use super::stacks::StackWriter;
use crate::{
    record::{self, ABSENT, Frame, Module},
    session,
};

/// A hook is shown only where the time is its own, so that stacks look as they would untraced.
const HOOKS: &str = "rocsys_perfetto::sources::";

pub struct Stream {
    sampler: Sampler,
    records: Records,
}

struct Records {
    writer: StackWriter,
    period_ns: u64,
    /// For each of the sampler's frames: the trace's id, and whether it is one of our hooks.
    ids: Vec<(u32, bool)>,
    /// Perfetto puts all of a process's samples into one flame graph, so those of an event get a
    /// root of their own.
    event_label: Option<u32>,
    cut_label: u32,
    waiting_label: u32,
    threads_in_poll: FxHashSet<u32>,
    lost: u64,
}

impl Stream {
    /// Tells the user if it cannot start.
    pub fn start(source: Source, settings: &Settings) -> Option<Self> {
        let (mut writer, frequency) = (StackWriter::default(), settings.sample_frequency as u32);
        let (options, event_label) = match (source, settings.sample_clock) {
            (Source::Callchain, _) => {
                let event = settings.callchain_event.clone();
                let label = writer.label(event.trim());
                let period = settings.callchain_period;
                let period = period.unwrap_or_else(|| rocsys_stacks::suitable_period(&event));
                (Options::Overflow { event, period }, Some(label))
            }
            (_, SampleClock::Cpu) => (Options::CpuTime { frequency }, None),
            (_, SampleClock::Wall) => (Options::WallTime { frequency }, None),
        };
        let refuse = |error| session::say(format!("source {} is off: {error}", source.name()));
        let mut sampler = Sampler::start(options).map_err(refuse).ok()?;
        sampler.take_notice().into_iter().for_each(session::say);
        let records = Records {
            period_ns: 1_000_000_000 / u64::from(frequency),
            ids: Vec::new(),
            event_label,
            cut_label: writer.label("stack cut"),
            waiting_label: writer.label("waiting"),
            threads_in_poll: FxHashSet::default(),
            lost: 0,
            writer,
        };
        Some(Self { sampler, records })
    }

    pub fn interval(&self) -> Duration {
        self.sampler.interval()
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.sampler.set_paused(paused);
    }

    /// Samples from `pause` were taken before the sampler heard of it.
    pub fn poll(&mut self, pause: &Range<u64>) {
        let Self { sampler, records } = self;
        sampler.poll(|sample| records.write(sample, pause));
        records.end_poll(sampler.lost());
        sampler.take_notice().into_iter().for_each(session::say);
    }

    pub fn finish(mut self, pause: &Range<u64>) {
        let lost = self
            .sampler
            .finish(|sample| self.records.write(sample, pause));
        self.records.end_poll(lost);
    }
}

impl Records {
    fn write(&mut self, sample: &Sample, pause: &Range<u64>) {
        for frame in sample.new_frames {
            let frame = described(frame);
            let is_hook = frame.function.starts_with(HOOKS);
            self.ids.push((self.writer.frame(frame), is_hook));
        }
        if pause.contains(&sample.time) {
            return;
        }
        if self.threads_in_poll.insert(sample.tid) {
            let usage = sample.usage.map_or([ABSENT; 4], |usage| {
                [
                    usage.cpu_time_ns,
                    usage.page_faults,
                    usage.context_switches,
                    usage.peak_memory_bytes,
                ]
            });
            self.writer.thread(sample.tid, sample.thread_name, usage);
        }
        let code = sample.stack.iter().map(|&id| self.ids[id as usize]);
        let code = (code.enumerate().rev())
            .filter_map(|(depth, (id, is_hook))| (depth == 0 || !is_hook).then_some(id));
        let frames: Vec<u32> = (self.event_label.into_iter())
            .chain((!sample.whole).then_some(self.cut_label))
            .chain(code)
            .chain(sample.blocked.then_some(self.waiting_label))
            .collect();
        let head = record::Sample {
            ns: sample.time,
            period_ns: self.period_ns,
            tid: sample.tid,
            weight: sample.weight,
        };
        self.writer.sample(head, &frames);
    }

    fn end_poll(&mut self, lost_in_all: u64) {
        self.threads_in_poll.clear();
        self.writer.lost(lost_in_all.saturating_sub(self.lost));
        self.lost = lost_in_all;
    }
}

/// Code without a name goes by its file's.
fn described(frame: &rocsys_stacks::Frame) -> Frame {
    let file = Path::new(&frame.module).file_name();
    let unnamed = || format!("[{}]", file.unwrap_or("unknown".as_ref()).display());
    Frame {
        function: frame.function.clone().unwrap_or_else(unnamed),
        module: Module {
            path: frame.module.clone(),
            build_id: frame.build_id.clone(),
        },
        address: frame.address,
    }
}
