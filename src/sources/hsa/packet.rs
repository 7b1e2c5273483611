//! AQL packets, as the HSA specification lays them out.

use crate::record::{Kernel, KernelWork};

const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const AFTER_EARLIER_PACKETS: u64 = 1 << 8;
const RELEASE_FENCE: u64 = 3 << 11;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Packet(pub [u64; 8]);

impl Packet {
    pub fn is_dispatch(&self) -> bool {
        self.0[0] as u8 == DISPATCH
    }

    pub fn is_barrier(&self) -> bool {
        [BARRIER_AND, BARRIER_OR].contains(&(self.0[0] as u8))
    }

    /// Whether this barrier still holds up its queue.
    pub fn blocks(&self, is_pending: impl Fn(u64) -> bool) -> bool {
        let mut signals = self.0[1..6].iter().copied().filter(|&signal| signal != 0);
        match self.0[0] as u8 {
            BARRIER_OR => signals.all(is_pending),
            _ => signals.any(is_pending),
        }
    }

    /// No other kind of packet has a kernel's address in this word.
    pub fn kernel_object(&self) -> u64 {
        self.0[4]
    }

    /// The completion signal, or 0.
    pub fn signal(&self) -> u64 {
        self.0[7]
    }

    pub fn with_signal(mut self, signal: u64) -> Self {
        self.0[7] = signal;
        self
    }

    /// A packet that, put behind this one, drops this one's signal when it has finished.
    pub fn signal_carrier(&self) -> Self {
        let header = u64::from(BARRIER_AND) | AFTER_EARLIER_PACKETS | self.0[0] & RELEASE_FENCE;
        Self([header, 0, 0, 0, 0, 0, 0, self.signal()])
    }

    pub fn work(&self, kernel: Option<Kernel>) -> KernelWork {
        let [first, second, third, fourth, ..] = self.0;
        let own_lds = kernel.map_or(0, |kernel| kernel.lds);
        KernelWork {
            handle: kernel.map_or(0, |_| self.kernel_object()),
            grid: [second >> 32, third, third >> 32].map(|size| size as u32),
            workgroup: [first >> 32, first >> 48, second].map(|size| u32::from(size as u16)),
            dynamic_lds: (fourth >> 32).saturating_sub(own_lds.into()),
        }
    }
}
