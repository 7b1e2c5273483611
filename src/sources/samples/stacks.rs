//! Turns call stacks into records, whichever sampler took them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use zerocopy::IntoBytes;

use crate::{
    record::{Definition, Frame, Kind, MAX_WEIGHT, Sample, SampledThread},
    session::{self, Recorder},
};

/// For one thread of one session.
#[derive(Default)]
pub struct StackWriter {
    /// Frames that the trace has yet to take.
    undefined: Vec<Definition>,
}

impl StackWriter {
    /// An id that no other frame of this process has.
    pub fn frame(&mut self, frame: Frame) -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let id = NEXT.fetch_add(1, Relaxed);
        self.undefined.push(Definition::Frame(id, frame));
        id
    }

    /// A frame that is no code. It groups the stacks above it, or tells of those below.
    pub fn label(&mut self, text: &str) -> u32 {
        self.frame(Frame {
            function: format!("[{text}]"),
            ..Frame::default()
        })
    }

    /// `frames` start at the root.
    pub fn sample(&mut self, mut sample: Sample, frames: &[u32]) {
        let defined = self
            .undefined
            .iter()
            .take_while(|frame| session::define(frame));
        let defined = defined.count();
        self.undefined.drain(..defined);
        while sample.weight > 0 {
            let weight = sample.weight.min(MAX_WEIGHT);
            let (head, frames) = (Sample { weight, ..sample }, frames.as_bytes());
            let words = (size_of_val(&head) + frames.len()).div_ceil(8);
            Recorder::current().write(Kind::Sample, frames.len() as u32, words, |body| {
                let (first, rest) = body.as_mut_bytes().split_at_mut(size_of_val(&head));
                first.copy_from_slice(head.as_bytes());
                rest[..frames.len()].copy_from_slice(frames);
            });
            sample.weight -= weight;
            sample.ns = sample
                .ns
                .saturating_sub(sample.period_ns * u64::from(weight));
        }
    }

    /// Names a thread and moves its counters. Repeat it with each batch of samples, so that every
    /// piece of a trace has it.
    pub fn thread(&self, tid: u32, name: &str, usage: [u64; 4]) {
        let mut thread = SampledThread {
            tid: tid.into(),
            name: [0; 16],
            usage,
        };
        let name = &name.as_bytes()[..name.floor_char_boundary(thread.name.len())];
        thread.name[..name.len()].copy_from_slice(name);
        Recorder::current().write_body(&thread);
    }

    pub fn lost(&self, samples: u64) {
        if samples > 0 {
            let count = samples.try_into().unwrap_or(u32::MAX);
            Recorder::current().write_words(Kind::SamplesLost, count, &[]);
        }
    }
}
