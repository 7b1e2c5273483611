//! What all queues share.

use std::io;
use std::sync::Arc;

use super::code_object::Kernels;
use super::load::Load;
use super::log::Work;
use super::{Events, Log, Memory, QueueId};
use crate::sysfs::topology::Gpu;

/// What a GPU's sensors follow.
#[derive(Clone, Copy)]
pub struct Activity {
    pub compute_percent: u64,
    pub copy_percent: u64,
    pub vram_bytes: u64,
}

pub(super) struct Engines {
    gpu: Gpu,
    pub compute: Load,
    pub copy: Load,
}

pub struct Hardware {
    pub memory: Memory,
    pub(super) gpus: Vec<Engines>,
    pub(super) kernels: Kernels,
    pub(super) events: Arc<Events>,
    pub(super) log: Log,
    pub(super) kernel_ns: u64,
}

impl Hardware {
    pub fn new(
        gpus: &[Gpu],
        memory: Memory,
        events: Arc<Events>,
        log: Log,
        kernel_ns: u64,
    ) -> Self {
        let engines = |gpu: &Gpu| Engines {
            gpu: gpu.clone(),
            compute: Load::default(),
            copy: Load::default(),
        };
        Self {
            memory,
            gpus: gpus.iter().map(engines).collect(),
            kernels: Kernels::default(),
            events,
            log,
            kernel_ns,
        }
    }

    pub fn free(&mut self, handle: u64) -> io::Result<()> {
        self.kernels.forget(self.memory.free(handle)?);
        Ok(())
    }

    pub fn free_vram(&self, gpu: usize) -> u64 {
        self.gpus[gpu].gpu.vram_bytes - self.memory.vram_bytes(gpu)
    }

    pub fn activity(&mut self, gpu: usize, now: u64) -> Activity {
        Activity {
            compute_percent: self.gpus[gpu].compute.percent(now),
            copy_percent: self.gpus[gpu].copy.percent(now),
            vram_bytes: self.memory.vram_bytes(gpu),
        }
    }

    pub(super) fn record(&mut self, queue: QueueId, work: Work) {
        self.log
            .add(queue.gpu, self.gpus[queue.gpu].gpu.node, queue.number, work);
    }
}

#[cfg(test)]
impl Hardware {
    pub fn for_test(log: &std::path::Path) -> Self {
        Self::new(
            &[Gpu::example()],
            Memory::for_test(),
            Arc::default(),
            Log::open(Some(log)).unwrap(),
            0,
        )
    }
}
