//! Records samples. Each distinct one is described to the trace once, as a site and as a stack.

use std::{process, sync::Arc};

use rocsys_platform::names::short_kernel_name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lines::Lines;
use crate::{
    record::{ABSENT, Definition, Frame, Kind, Sample, Site},
    session::{self, Recorder},
    sources::{kernels, rocprofiler::services::code_objects, samples::stacks::StackWriter},
};

/// All of a sample but its time.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Hit {
    pub agent: u32,
    pub kernel: Arc<str>,
    pub code_object: u64,
    pub offset: u64,
    pub stall: Option<&'static str>,
}

#[derive(Default)]
pub struct Sites {
    /// A site's id, and its frames.
    known: FxHashMap<Hit, (u32, Vec<u32>)>,
    lines: FxHashMap<u64, Lines>,
    frames: FxHashMap<String, u32>,
    stacks: StackWriter,
}

/// Perfetto draws flame graphs of threads, so a GPU passes for one. Real ids have 22 bits.
fn thread_of(agent: u32) -> u32 {
    1 << 30 | process::id() << 8 | (agent % 256)
}

impl Sites {
    pub fn record(&mut self, samples: &[(u64, Hit)]) {
        let agents: FxHashSet<_> = samples.iter().map(|(_, hit)| hit.agent).collect();
        for agent in agents {
            let (tid, name) = (thread_of(agent), format!("GPU {agent}"));
            self.stacks.thread(tid, &name, [ABSENT; 4]);
            for (ns, hit) in samples.iter().filter(|(_, hit)| hit.agent == agent) {
                if !self.known.contains_key(hit) {
                    self.define(hit);
                }
                let Some((site, frames)) = self.known.get(hit) else {
                    self.stacks.lost(1);
                    continue;
                };
                let sample = Sample {
                    ns: *ns,
                    period_ns: 0,
                    tid,
                    weight: 1,
                };
                self.stacks.sample(sample, frames);
                Recorder::current().write_words(Kind::PcSample, *site, &[*ns]);
            }
        }
    }

    fn define(&mut self, hit: &Hit) {
        let read = || Lines::new(&code_objects::elf(hit.code_object)?);
        let lines = self.lines.entry(hit.code_object);
        let mut place = lines
            .or_insert_with(|| read().unwrap_or_default())
            .place(hit.offset);
        // A function that the kernel calls has no caller in the debug information.
        if place
            .functions
            .first()
            .is_none_or(|outermost| **outermost != *hit.kernel)
        {
            place.functions.insert(0, hit.kernel.to_string());
        }
        let mut names = vec![format!("[GPU {}]", hit.agent)];
        names.extend(
            place
                .functions
                .iter()
                .map(|symbol| short_kernel_name(symbol)),
        );
        names.extend(
            place
                .source
                .iter()
                .flat_map(|path| path.rsplit('/').next())
                .map(String::from),
        );
        names.push(format!("{:#x}", hit.offset));
        names.extend(hit.stall.map(|stall| format!("[{stall}]")));
        let frames = names.into_iter().map(|name| self.frame(name)).collect();

        let site = Site {
            agent: hit.agent,
            symbol: kernels::lock()
                .on_agent(hit.kernel.as_bytes(), hit.agent)
                .symbol,
            offset: hit.offset,
            source: place.source,
            stall: hit.stall.map(String::from),
        };
        let id = self.known.len() as u32;
        if session::define(&Definition::Site(id, site)) {
            self.known.insert(hit.clone(), (id, frames));
        }
    }

    fn frame(&mut self, name: String) -> u32 {
        *self.frames.entry(name).or_insert_with_key(|name| {
            self.stacks.frame(Frame {
                function: name.clone(),
                ..Frame::default()
            })
        })
    }
}
