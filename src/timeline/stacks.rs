//! Sampled call stacks as Perfetto's own samples, and the counters of the sampled threads.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, IntoBytes};

use super::{
    Timeline,
    canvas::Track,
    sequence::{Label, Sequence},
    threads::as_text,
};
use crate::{
    bridge::ffi::{self, TrackKind},
    record::{self, ABSENT, MAX_WEIGHT, Module, Record, Sample, SampledThread},
};

/// The name, unit and scale of each word of a thread's usage.
const USAGE: [(&str, &str, f64); 4] = [
    ("Thread CPU time", "s", 1e-9),
    ("Thread page faults", "count", 1.),
    ("Thread context switches", "count", 1.),
    ("Thread peak memory", "bytes", 1.),
];

/// The catalog's frames. Many share a function or a module, which is kept once.
#[derive(Default, Serialize, Deserialize)]
pub struct Frames {
    by_id: FxHashMap<u32, Frame>,
    functions: Distinct<String>,
    modules: Distinct<Module>,
}

#[derive(Serialize, Deserialize)]
struct Frame {
    function: u32,
    module: u32,
    address: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Distinct<T> {
    items: Vec<T>,
    /// Without it, a restored catalog only keeps some items twice.
    #[serde(skip)]
    indices: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    fn index_of(&mut self, item: T) -> u32 {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

/// What an epoch has described of them.
#[derive(Default)]
pub struct InternedStacks {
    functions: FxHashSet<u32>,
    modules: FxHashSet<u32>,
    frames: FxHashSet<u32>,
    stacks: FxHashMap<Box<[u32]>, u32>,
}

impl Frames {
    pub fn define(&mut self, id: u32, frame: record::Frame) {
        let frame = Frame {
            function: self.functions.index_of(frame.function),
            module: self.modules.index_of(frame.module),
            address: frame.address,
        };
        self.by_id.insert(id, frame);
    }

    fn intern_stack(&self, sequence: &mut Sequence, frames: &[u32]) -> Option<u32> {
        if let Some(&id) = sequence.stacks().stacks.get(frames) {
            return Some(id);
        }
        for &frame in frames {
            self.intern_frame(sequence, frame)?;
        }
        let stacks = &mut sequence.stacks().stacks;
        let id = stacks.len() as u32;
        stacks.insert(frames.into(), id);
        sequence.append(|to| ffi::write_callstack(to, id, frames));
        Some(id)
    }

    fn intern_frame(&self, sequence: &mut Sequence, id: u32) -> Option<()> {
        if sequence.stacks().frames.contains(&id) {
            return Some(());
        }
        let frame = self.by_id.get(&id)?;
        let name = self.functions.items.get(frame.function as usize)?;
        let module = self.modules.items.get(frame.module as usize)?;
        if sequence.stacks().functions.insert(frame.function) {
            sequence.append(|to| ffi::write_function(to, frame.function, name));
        }
        if sequence.stacks().modules.insert(frame.module) {
            // The trace processor puts a slash before each part of a path.
            let path = module.path.trim_start_matches('/');
            sequence.append(|to| ffi::write_mapping(to, frame.module, path, &module.build_id));
        }
        sequence.stacks().frames.insert(id);
        sequence.append(|to| ffi::write_frame(to, id, frame.function, frame.module, frame.address));
        Some(())
    }
}

impl Timeline {
    /// The UI's flame graph counts samples, so one is drawn for each period.
    pub(super) fn draw_sample(&mut self, record: &Record) -> Option<()> {
        let (sample, _) = Sample::ref_from_prefix(record.body.as_bytes()).ok()?;
        let frames = <[u32]>::ref_from_bytes(record.bytes_after(size_of::<Sample>() / 8)?).ok()?;
        self.canvas.track(&self.catalog, Track::Process);
        let (sequence, pid) = (&mut self.canvas.sequence, self.catalog.process.pid);
        let stack = self.catalog.frames.intern_stack(sequence, frames)?;
        sequence.tally();
        for earlier in (0..sample.weight.min(MAX_WEIGHT)).rev() {
            let before_ns = sample.period_ns.saturating_mul(earlier.into());
            let ns = sample.ns.saturating_sub(before_ns);
            sequence.append(|to| ffi::write_sample(to, ns, pid, sample.tid, stack));
        }
        sequence.settle();
        self.thread_track = 0;
        Some(())
    }

    pub(super) fn draw_sampled_thread(&mut self, ns: u64, sampled: &SampledThread) {
        let (tid, kernel_name) = (sampled.tid as u32, as_text(&sampled.name));
        // A thread with events of its own may have been given a longer name for the trace.
        let known = self.state.threads.iter().find(|thread| thread.tid == tid);
        let name = known.map_or(kernel_name.trim_end_matches('\0'), |thread| &thread.name);
        let canvas = &mut self.canvas;
        let thread = canvas.rename_thread(&self.catalog, tid, name);
        for (number, ((name, unit, scale), value)) in
            (2..).zip(USAGE.into_iter().zip(sampled.usage))
        {
            if value != ABSENT {
                let group = canvas.below_thread((tid, 1), thread, TrackKind::Group, ("Usage", ""));
                let track =
                    canvas.below_thread((tid, number), group, TrackKind::Counter, (name, unit));
                canvas.sequence.counter(track, ns, value as f64 * scale);
            }
        }
    }

    pub(super) fn draw_lost_samples(&mut self, ns: u64, count: u32) {
        let track = self.canvas.track(&self.catalog, Track::Tracer);
        let (sequence, words) = (&mut self.canvas.sequence, &self.canvas.words);
        let label = Label::Interned(&words.titles.lost);
        sequence
            .instant(track, ns, &words.categories.tracer, label)
            .number(&words.keys.lost, count);
        (0..count).for_each(|_| sequence.output.count_lost());
    }
}
