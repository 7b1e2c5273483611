//! A copy engine's queue.
//!
//! ROCr sends a transfer as: polls, a timestamp if it is profiling, any number of copy or fill
//! packets, another timestamp, then the packets that signal completion. The log has one line for
//! the transfer, with the times of those two stamps.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::log::{Kind, Work};
use super::{Bus, Hardware, Memory, PACKETS_PER_TURN, Progress, Queue, QueueId, Ring};
use crate::clock;

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC_ADD: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;

const COPY_LINEAR: u8 = 0;
const COPY_BOX: u8 = 4;

/// About those of PCIe 4.0 x16.
const LATENCY_NS: u64 = 4_000;
const BYTES_PER_NS: u64 = 25;

#[derive(Clone, Copy)]
struct Packet {
    bus: Bus,
    address: u64,
}

impl Packet {
    fn word(self, index: u64) -> u32 {
        self.bus.u32(self.address + 4 * index)
    }

    fn wide(self, index: u64) -> u64 {
        self.bus.u64(self.address + 4 * index)
    }

    fn bits(self, index: u64, lowest: u32, count: u32) -> u64 {
        u64::from(self.word(index) >> lowest) & ((1 << count) - 1)
    }

    /// Returns the bytes copied. Offsets, pitches and the width count elements.
    fn copy_box(self, memory: &Memory) -> u64 {
        let log_element_bytes = self.bits(0, 29, 3);
        let row_bytes = (self.bits(11, 0, 14) + 1) << log_element_bytes;
        let (rows, slices) = (self.bits(11, 16, 14) + 1, self.bits(12, 0, 11) + 1);
        let row = |side, y, z| {
            let (pitch, slice_pitch) = (
                self.bits(side + 3, 13, 19) + 1,
                self.bits(side + 4, 0, 28) + 1,
            );
            self.wide(side)
                + ((self.bits(side + 2, 0, 14) + y * pitch + z * slice_pitch) << log_element_bytes)
        };
        for z in 0..slices {
            for y in 0..rows {
                memory.copy(row(1, y, z), row(6, y, z), row_bytes);
            }
        }
        row_bytes * rows * slices
    }

    /// A poll of a register only flushes a cache.
    fn is_unmet_poll(self) -> bool {
        let polls_memory = self.bits(0, 31, 1) == 1;
        polls_memory
            && self.bus.atomic_u32(self.wide(1)).load(Acquire) & self.word(4) != self.word(3)
    }
}

struct Transfer {
    kind: Kind,
    begin: u64,
    bytes: u64,
}

impl Transfer {
    fn end(&self) -> u64 {
        self.begin + LATENCY_NS + self.bytes / BYTES_PER_NS
    }
}

enum Step {
    Ran { words: u64 },
    Blocked { until: Option<u64> },
}

pub struct SdmaQueue {
    id: QueueId,
    ring: Ring,
    /// Holds how many bytes have been submitted.
    doorbell: &'static AtomicU64,
    /// The stamp at which the next transfer begins.
    opening_stamp: Option<u64>,
    transfer: Option<Transfer>,
}

impl SdmaQueue {
    pub fn new(id: QueueId, ring: Ring, doorbell: &'static AtomicU64) -> Self {
        doorbell.store(0, Release);
        Self {
            id,
            ring,
            doorbell,
            opening_stamp: None,
            transfer: None,
        }
    }

    fn step(&mut self, packet: Packet, hardware: &mut Hardware) -> Step {
        let [operation, variant, ..] = packet.word(0).to_le_bytes();
        let memory = &hardware.memory;
        let words = match (operation, variant) {
            (NOP, _) => 1 + packet.bits(0, 16, 14),
            (CACHE_CONTROL, _) => 5,
            (POLL, _) if packet.is_unmet_poll() => return Step::Blocked { until: None },
            (POLL, _) => 6,
            (COPY, COPY_LINEAR) => {
                let bytes = packet.bits(1, 0, 30) + 1;
                self.transfer(Kind::Copy).bytes += bytes;
                memory.copy(packet.wide(3), packet.wide(5), bytes);
                7
            }
            (COPY, COPY_BOX) => {
                let transfer = self.transfer(Kind::Copy);
                transfer.bytes += packet.copy_box(memory);
                13
            }
            (FILL, _) => {
                let bytes = packet.bits(4, 0, 30) + 4;
                self.transfer(Kind::Fill).bytes += bytes;
                memory.fill(packet.wide(1), bytes, &packet.word(3).to_le_bytes());
                5
            }
            (TIMESTAMP | FENCE | ATOMIC_ADD | TRAP, _) => {
                return self.report(operation, packet, hardware);
            }
            _ => super::fatal(format_args!(
                "SDMA packet {:#x} is not simulated",
                packet.word(0)
            )),
        };
        Step::Ran { words }
    }

    fn transfer(&mut self, kind: Kind) -> &mut Transfer {
        let opening_stamp = self.opening_stamp.take();
        self.transfer.get_or_insert_with(|| Transfer {
            kind,
            begin: opening_stamp.unwrap_or_else(clock::now),
            bytes: 0,
        })
    }

    /// Runs a packet that tells the host something, once the transfer before it has ended.
    fn report(&mut self, operation: u8, packet: Packet, hardware: &mut Hardware) -> Step {
        let now = clock::now();
        let mut stamp = now;
        self.opening_stamp = (operation == TIMESTAMP && self.transfer.is_none()).then_some(now);
        if let Some(transfer @ &Transfer { kind, begin, bytes }) = self.transfer.as_ref() {
            let end = transfer.end();
            hardware.gpus[self.id.gpu].copy.add(begin, end);
            if end > now {
                return Step::Blocked { until: Some(end) };
            }
            hardware.record(
                self.id,
                Work {
                    kind,
                    begin,
                    end,
                    launch: None,
                    bytes: Some(bytes),
                },
            );
            hardware.log.flush();
            (self.transfer, stamp) = (None, end);
        }
        let bus = packet.bus;
        let words = match operation {
            TIMESTAMP => {
                bus.atomic_u64(packet.wide(1))
                    .store(clock::ticks(self.id.gpu, stamp), Release);
                3
            }
            FENCE => {
                bus.atomic_u32(packet.wide(1))
                    .store(packet.word(3), Release);
                4
            }
            ATOMIC_ADD => {
                bus.atomic_u64(packet.wide(1))
                    .fetch_add(packet.wide(3), SeqCst);
                8
            }
            _ => {
                hardware.events.fire(packet.word(1));
                2
            }
        };
        Step::Ran { words }
    }
}

impl Queue for SdmaQueue {
    fn take_turn(&mut self, hardware: &mut Hardware) -> Progress {
        let bus = hardware.memory.bus;
        let read_index = bus.atomic_u64(self.ring.read_index);
        let mut progress = Progress::default();
        for _ in 0..PACKETS_PER_TURN {
            let read = read_index.load(Relaxed);
            if read >= self.doorbell.load(Acquire) {
                break;
            }
            match self.step(
                Packet {
                    bus,
                    address: self.ring.base + read % self.ring.bytes,
                },
                hardware,
            ) {
                Step::Ran { words } => read_index.store(read + 4 * words, Release),
                Step::Blocked { until } => {
                    return Progress {
                        due: until,
                        ..progress
                    };
                }
            }
            (progress.worked, progress.expects_more) = (true, true);
        }
        progress
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn halves(address: u64) -> [u32; 2] {
        [address as u32, (address >> 32) as u32]
    }

    #[test]
    fn a_copy_in_pieces_is_one_line_with_the_times_of_its_stamps() {
        static DOORBELL: AtomicU64 = AtomicU64::new(0);
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut hardware = Hardware::for_test(log.path());
        let (source, mut target) = (*b"0123456789", [0u8; 10]);
        let [read, begin, end] = [0; 3].map(AtomicU64::new);
        let (from, to) = (source.as_ptr() as u64, target.as_mut_ptr() as u64);
        let stamp =
            |at: &AtomicU64| [&[TIMESTAMP.into()][..], &halves(at.as_ptr() as u64)].concat();
        let copy = |at, bytes: u32| {
            [
                &[COPY.into(), bytes - 1, 0][..],
                &halves(from + at),
                &halves(to + at),
            ]
            .concat()
        };
        let packets = [stamp(&begin), copy(0, 6), copy(6, 4), stamp(&end)].concat();
        let bytes = 4 * packets.len() as u64;
        let ring = Ring {
            base: packets.as_ptr() as u64,
            bytes,
            read_index: read.as_ptr() as u64,
            write_index: 0,
        };
        let mut queue = SdmaQueue::new(QueueId { gpu: 0, number: 3 }, ring, &DOORBELL);

        DOORBELL.store(bytes, Release);
        while queue.take_turn(&mut hardware).due.is_some() {}

        assert_eq!(target, source);
        let line: serde_json::Value = serde_json::from_reader(log).unwrap();
        assert_eq!(line["kind"], "copy");
        assert_eq!(
            ["bytes", "node", "queue"].map(|key| line[key].as_u64().unwrap()),
            [10, 2, 3]
        );
        let logged = ["begin", "end"].map(|key| clock::ticks(0, line[key].as_u64().unwrap()));
        assert_eq!(logged, [begin.into_inner(), end.into_inner()]);
    }
}
