//! A compute queue. Its packets run one after another.
//!
//! Packets that were already waiting follow each other on the modelled clock, so their times do
//! not depend on when the device thread gets a CPU. None is reported done before its end.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::code_object::Behaviour;
use super::log::{Kind, Launch, Work};
use super::{Bus, Hardware, PACKETS_PER_TURN, Progress, Queue, QueueId, Ring};
use crate::clock;

const PACKET_BYTES: u64 = 64;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_BARRIER_VALUE: u8 = 2;

const GAP_BETWEEN_KERNELS_NS: u64 = 1_000;
const VRAM_BYTES_PER_NS: u64 = 1_000;

/// How late a packet may be reported while more are waiting, so that one turn serves many.
const BATCHING_NS: u64 = 50_000;

/// An `amd_signal_t`.
#[derive(Clone, Copy)]
struct Signal(u64);

impl Signal {
    fn at(bus: Bus, field: u64) -> Option<Self> {
        Some(Self(bus.u64(field))).filter(|signal| signal.0 != 0)
    }

    fn value(self, bus: Bus) -> i64 {
        bus.atomic_u64(self.0 + 8).load(Acquire) as i64
    }

    fn stamp(self, bus: Bus, begin: u64, end: u64) {
        bus.atomic_u64(self.0 + 32).store(begin, Relaxed);
        bus.atomic_u64(self.0 + 40).store(end, Relaxed);
    }

    fn decrement(self, hardware: &Hardware) {
        let bus = hardware.memory.bus;
        // The signal may be freed as soon as it drops.
        let (mailbox, event) = (bus.u64(self.0 + 16), bus.u32(self.0 + 24));
        bus.atomic_u64(self.0 + 8).fetch_sub(1, SeqCst);
        if mailbox != 0 {
            hardware.events.fire(event);
        }
    }
}

#[derive(Clone, Copy)]
struct Packet {
    bus: Bus,
    address: u64,
}

#[derive(PartialEq)]
enum Dependencies {
    None,
    Met,
    Unmet,
}

impl Packet {
    fn kind(self) -> u8 {
        self.bus.atomic_u16(self.address).load(Acquire) as u8
    }

    fn word(self, index: u64) -> u64 {
        self.bus.u64(self.address + 8 * index)
    }

    fn signal(self, index: u64) -> Option<Signal> {
        Signal::at(self.bus, self.address + 8 * index)
    }

    fn completion_signal(self) -> Option<Signal> {
        self.signal(7)
    }

    fn kernel_descriptor(self) -> u64 {
        self.word(4)
    }

    fn kernel_arguments(self) -> u64 {
        self.word(5)
    }

    fn launch(self, name: &str) -> Launch<'_> {
        Launch {
            name,
            workgroup: [4, 6, 8].map(|at| self.bus.u16(self.address + at)),
            grid: [12, 16, 20].map(|at| self.bus.u32(self.address + at)),
            scratch: self.bus.u32(self.address + 24),
            lds: self.bus.u32(self.address + 28),
        }
    }

    fn dependencies(self) -> Dependencies {
        let signals = (1..=5).filter_map(|index| self.signal(index));
        let are_zero = signals.map(|signal| signal.value(self.bus) == 0);
        let vendor_kind = (self.word(0) >> 16) as u8;
        let met = match self.kind() {
            INVALID => Some(false),
            BARRIER_AND => are_zero.reduce(|a, b| a && b),
            BARRIER_OR => are_zero.reduce(|a, b| a || b),
            VENDOR if vendor_kind == VENDOR_BARRIER_VALUE => self.signal(1).map(|signal| {
                let (value, wanted) = (
                    signal.value(self.bus) & self.word(3) as i64,
                    self.word(2) as i64,
                );
                [
                    value == wanted,
                    value != wanted,
                    value < wanted,
                    value >= wanted,
                ][self.word(4) as usize % 4]
            }),
            _ => None,
        };
        match met {
            None => Dependencies::None,
            Some(true) => Dependencies::Met,
            Some(false) => Dependencies::Unmet,
        }
    }
}

struct Running {
    begin: u64,
    end: u64,
    kernel: Option<Arc<str>>,
    bytes: Option<u64>,
}

pub struct AqlQueue {
    id: QueueId,
    ring: Ring,
    doorbell: &'static AtomicU64,
    last_ring: u64,
    /// The packets below this index have been submitted.
    submitted: u64,
    /// The next packet begins no earlier.
    free_at: u64,
    running: Option<Running>,
    finished: Vec<Signal>,
}

impl AqlQueue {
    pub fn new(id: QueueId, ring: Ring, doorbell: &'static AtomicU64) -> Self {
        // The first ring writes 0.
        let last_ring = u64::MAX;
        doorbell.store(last_ring, Release);
        Self {
            id,
            ring,
            doorbell,
            last_ring,
            submitted: 0,
            free_at: 0,
            running: None,
            finished: Vec::new(),
        }
    }

    fn answer_doorbell(&mut self, bus: Bus) {
        let ring = self.doorbell.load(Acquire);
        if ring != self.last_ring {
            self.last_ring = ring;
            self.submitted = bus.atomic_u64(self.ring.write_index).load(Acquire);
            self.free_at = self.free_at.max(clock::now());
        }
    }

    fn begin(&mut self, packet: Packet, hardware: &mut Hardware) -> Option<Running> {
        let dependencies = packet.dependencies();
        if dependencies != Dependencies::None {
            self.free_at = self.free_at.max(clock::now());
        }
        match dependencies {
            Dependencies::Unmet => None,
            _ if packet.kind() == DISPATCH => Some(self.dispatch(packet, hardware)),
            _ => Some(Running {
                begin: self.free_at,
                end: self.free_at,
                kernel: None,
                bytes: None,
            }),
        }
    }

    fn dispatch(&self, packet: Packet, hardware: &mut Hardware) -> Running {
        let kernel = hardware
            .kernels
            .at(packet.kernel_descriptor(), &hardware.memory);
        let (duration, bytes) = match kernel.behaviour {
            Behaviour::TakesTime => (hardware.kernel_ns, None),
            Behaviour::TakesFirstArgumentNs => (packet.bus.u64(packet.kernel_arguments()), None),
            Behaviour::Blit(blit) => {
                let bytes = blit.run(packet.kernel_arguments(), &hardware.memory);
                (
                    hardware.kernel_ns.saturating_add(bytes / VRAM_BYTES_PER_NS),
                    Some(bytes),
                )
            }
        };
        // Kernels of no duration are for measuring the host, and must not hold it back.
        let begin = if duration == 0 {
            clock::now()
        } else {
            self.free_at + GAP_BETWEEN_KERNELS_NS
        };
        let end = begin.saturating_add(duration);
        let engines = &mut hardware.gpus[self.id.gpu];
        engines.compute.add(begin, end);
        if bytes.is_some() {
            engines.copy.add(begin, end);
        }
        Running {
            begin,
            end,
            kernel: Some(kernel.name),
            bytes,
        }
    }

    fn finish(&mut self, packet: Packet, running: Running, hardware: &mut Hardware) {
        let Running {
            begin,
            end,
            kernel,
            bytes,
        } = running;
        if let Some(name) = kernel {
            hardware.record(
                self.id,
                Work {
                    kind: Kind::Kernel,
                    begin,
                    end,
                    launch: Some(packet.launch(&name)),
                    bytes,
                },
            );
        }
        if let Some(signal) = packet.completion_signal() {
            if self.is_profiled(packet.bus) {
                signal.stamp(
                    packet.bus,
                    clock::ticks(self.id.gpu, begin),
                    clock::ticks(self.id.gpu, end),
                );
            }
            self.finished.push(signal);
        }
        packet
            .bus
            .atomic_u16(packet.address)
            .store(INVALID.into(), Release);
        self.free_at = end;
    }

    /// The read index is a field of `amd_queue_t`, and so are the queue's properties.
    fn is_profiled(&self, bus: Bus) -> bool {
        const PROPERTIES_AFTER_READ_INDEX: u64 = 52;
        const ENABLE_PROFILING: u32 = 1 << 3;
        bus.atomic_u32(self.ring.read_index + PROPERTIES_AFTER_READ_INDEX)
            .load(Relaxed)
            & ENABLE_PROFILING
            != 0
    }
}

impl Queue for AqlQueue {
    fn take_turn(&mut self, hardware: &mut Hardware) -> Progress {
        let bus = hardware.memory.bus;
        let read_index = bus.atomic_u64(self.ring.read_index);
        let (first, submitted_before) = (read_index.load(Relaxed), self.submitted);
        let mut progress = Progress::default();
        for index in (first..).take(PACKETS_PER_TURN) {
            if index >= self.submitted {
                self.answer_doorbell(bus);
            }
            if index >= self.submitted {
                break;
            }
            let packet = Packet {
                bus,
                address: self.ring.base + index * PACKET_BYTES % self.ring.bytes,
            };
            let Some(running) = self.running.take().or_else(|| self.begin(packet, hardware)) else {
                break;
            };
            if running.end > running.begin && running.end > clock::now() {
                let slack = if self.submitted - index > 2 {
                    BATCHING_NS
                } else {
                    0
                };
                progress.due = Some(running.end.saturating_add(slack));
                self.running = Some(running);
                break;
            }
            self.finish(packet, running, hardware);
            read_index.store(index + 1, Release);
            progress.worked = true;
        }
        let ran_dry = progress.worked && read_index.load(Relaxed) == self.submitted;
        progress.expects_more = ran_dry || self.submitted != submitted_before;
        hardware.log.flush();
        for signal in self.finished.drain(..) {
            signal.decrement(hardware);
        }
        progress
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words<const N: usize>(values: [u64; N]) -> &'static [AtomicU64; N] {
        Box::leak(Box::new(values.map(AtomicU64::new)))
    }

    fn address(words: &[AtomicU64]) -> u64 {
        words.as_ptr() as u64
    }

    #[test]
    fn a_barrier_waits_for_its_doorbell_and_its_signals() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut hardware = Hardware::for_test(log.path());
        let [first, second, done] = [(); 3].map(|()| words([1, 1, 0, 0, 0, 0]));
        let packet = words([
            BARRIER_AND.into(),
            address(first),
            0,
            address(second),
            0,
            0,
            0,
            address(done),
        ]);
        let (read, write, [doorbell]) = (words([0; 8]), words([1]), words([0]));
        let ring = Ring {
            base: address(packet),
            bytes: PACKET_BYTES,
            read_index: address(read),
            write_index: address(write),
        };
        let mut queue = AqlQueue::new(QueueId { gpu: 0, number: 0 }, ring, doorbell);
        for step in [doorbell, &first[1], &second[1]] {
            assert!(!queue.take_turn(&mut hardware).worked);
            step.store(0, Release);
        }
        assert!(queue.take_turn(&mut hardware).worked);
        assert_eq!(
            [&done[1], &read[0], &packet[0]].map(|word| word.load(Acquire)),
            [0, 1, INVALID.into()]
        );
    }
}
