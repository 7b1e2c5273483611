//! The GPUs: their queues, and the thread that works through them.

mod aql;
mod blit;
mod bus;
mod code_object;
mod events;
mod hardware;
mod load;
mod log;
mod memory;
mod sdma;
mod thread;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::{io, ptr, slice};

pub use bus::Bus;
pub use events::{Awaited, Events};
pub use hardware::{Activity, Hardware};
pub use log::Log;
pub use memory::{Backing, Memory};
pub use thread::DeviceThread;

/// The doorbells in one GPU's doorbell page.
const MAX_QUEUES: usize = 1024;

/// How many packets a queue may run before the others get their turn.
const PACKETS_PER_TURN: usize = 64;

pub enum QueueKind {
    Aql,
    Sdma,
}

/// Where the runtime keeps a queue.
pub struct Ring {
    pub base: u64,
    pub bytes: u64,
    pub read_index: u64,
    pub write_index: u64,
}

#[derive(Clone, Copy)]
struct QueueId {
    gpu: usize,
    number: u32,
}

/// What came of a turn.
#[derive(Clone, Copy, Default)]
struct Progress {
    worked: bool,
    /// Whether the host has just submitted work or seen the last of it, and so may soon send more.
    expects_more: bool,
    /// When work that is under way wants its next turn.
    due: Option<u64>,
}

trait Queue: Send {
    fn take_turn(&mut self, hardware: &mut Hardware) -> Progress;
}

pub struct Device {
    pub hardware: Hardware,
    doorbells: &'static [AtomicU64],
    queues: Vec<Option<Box<dyn Queue>>>,
}

impl Device {
    pub fn new(hardware: Hardware, doorbells: &'static [AtomicU64]) -> Self {
        Self {
            hardware,
            doorbells,
            queues: Vec::new(),
        }
    }

    /// Returns the queue's number, and the offset of its doorbell in the memory file.
    pub fn create_queue(
        &mut self,
        gpu: usize,
        kind: QueueKind,
        ring: Ring,
    ) -> io::Result<(u32, u64)> {
        let number = self
            .queues
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.queues.len());
        if number == MAX_QUEUES {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        let id = QueueId {
            gpu,
            number: number as u32,
        };
        let bell = gpu * MAX_QUEUES + number;
        self.queues
            .resize_with(self.queues.len().max(number + 1), || None);
        self.queues[number] = Some(match kind {
            QueueKind::Aql => Box::new(aql::AqlQueue::new(id, ring, &self.doorbells[bell])),
            QueueKind::Sdma => Box::new(sdma::SdmaQueue::new(id, ring, &self.doorbells[bell])),
        });
        Ok((id.number, (bell * size_of::<AtomicU64>()) as u64))
    }

    pub fn destroy_queue(&mut self, number: u32) {
        if let Some(queue) = self.queues.get_mut(number as usize) {
            *queue = None;
        }
    }

    /// Gives each queue a turn. `None` if there is no queue.
    fn run(&mut self) -> Option<Progress> {
        let turns = self
            .queues
            .iter_mut()
            .flatten()
            .map(|queue| queue.take_turn(&mut self.hardware));
        turns.reduce(|a, b| Progress {
            worked: a.worked || b.worked,
            expects_more: a.expects_more || b.expects_more,
            due: a.due.into_iter().chain(b.due).min(),
        })
    }
}

/// Maps the GPUs' doorbell pages, which are the start of the memory file.
pub fn map_doorbells(memory_file: &File, gpus: usize) -> io::Result<&'static [AtomicU64]> {
    let count = gpus.max(1) * MAX_QUEUES;
    let bytes = count * size_of::<AtomicU64>();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks a free address.
    match unsafe {
        libc::mmap(
            ptr::null_mut(),
            bytes,
            access,
            libc::MAP_SHARED,
            memory_file.as_raw_fd(),
            0,
        )
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        // SAFETY: the mapping has this size, is aligned to a page, and is never removed.
        pages => Ok(unsafe { slice::from_raw_parts(pages.cast(), count) }),
    }
}

/// Ends the process over something that the simulator cannot go on from.
fn fatal(message: std::fmt::Arguments) -> ! {
    eprintln!("rocsys-simgpu: {message}");
    std::process::abort()
}
