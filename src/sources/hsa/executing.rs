//! Which kernel each queue is running, found by reading alone.
//!
//! A packet processor may mark a packet invalid and move the read index past it at any time after
//! launching it. Only the completion signal says that it has finished.

use std::{collections::BTreeMap, ops::Range};

use super::{
    packet::Packet,
    queues::{Access, Header, READ_INDEX, WRITE_INDEX},
    tracker::Tracker,
};
use crate::{
    record::Executing,
    session::{self, Recorder},
    sources::kernels,
};

/// How far behind the read index a packet is looked for that may still run.
const LOOK_BACK: u64 = 16;

/// For an agent and a queue: the index of a packet, and its kernel's symbol.
pub type Running = BTreeMap<(u32, u32), (u64, u32)>;

/// The ring of a queue that the tracer does not intercept.
pub struct Ring {
    queue: usize,
    /// The packets below this index are known to have finished.
    finished: u64,
}

impl Ring {
    /// # Safety
    /// The queue outlives the result.
    pub unsafe fn new(queue: *const Header) -> Self {
        Self {
            queue: queue as usize,
            finished: 0,
        }
    }

    /// The launched packets that may still run and are not overwritten, and the write index.
    fn window(&self) -> (Range<u64>, u64) {
        let queue = self.queue as *const Header;
        // SAFETY: the queue is live.
        let (read, write, size) = unsafe {
            let read = READ_INDEX.get()(queue);
            (read, WRITE_INDEX.get()(queue), u64::from((*queue).size))
        };
        // A producer reserves an index before its slot is free.
        let write = write.min(read + size);
        let first = read
            .saturating_sub(LOOK_BACK)
            .max(write.saturating_sub(size));
        (first.max(self.finished)..read, write)
    }

    fn packet(&self, index: u64) -> Packet {
        // SAFETY: the queue is live, and the slot is within its ring. A packet that is being
        // written gives a mix of words, none of which is followed without being looked up.
        unsafe {
            let queue = &*(self.queue as *const Header);
            let slot = index % u64::from(queue.size);
            queue.packets.add(slot as usize).read_volatile()
        }
    }

    /// A copy takes over this signal, so a packet that had it has finished.
    pub fn note_reuse(&mut self, signal: u64) {
        let (mut launched, _) = self.window();
        if let Some(index) = launched.rfind(|&index| self.packet(index).signal() == signal) {
            self.finished = index + 1;
        }
    }

    fn running(&mut self, is_pending: impl Fn(u64) -> bool) -> Option<(u64, u32)> {
        let mut finished = self.finished;
        let running = find_running(
            self.window(),
            &mut finished,
            |index| self.packet(index),
            is_pending,
            |packet| kernels::lock().symbol_at(packet.kernel_object()),
        );
        self.finished = finished;
        running
    }
}

fn find_running(
    (launched, write): (Range<u64>, u64),
    finished: &mut u64,
    packet_at: impl Fn(u64) -> Packet,
    is_pending: impl Fn(u64) -> bool,
    symbol_of: impl Fn(&Packet) -> Option<u32>,
) -> Option<(u64, u32)> {
    let (read, mut is_unsure) = (launched.end, false);
    for index in launched {
        let packet = packet_at(index);
        let is_reused = || (index + 1..write).any(|at| packet_at(at).signal() == packet.signal());
        if packet.signal() == 0 {
            // A kernel without a signal may still run, and hold up the next.
            is_unsure |= symbol_of(&packet).is_some();
        } else if is_pending(packet.signal()) && !is_reused() {
            return Some((index, symbol_of(&packet).filter(|_| !is_unsure)?));
        } else {
            (*finished, is_unsure) = (index + 1, false);
        }
    }
    let next = (read < write && !is_unsure).then(|| packet_at(read))?;
    let runs = next.is_dispatch() && (next.signal() == 0 || is_pending(next.signal()));
    Some((read, runs.then(|| symbol_of(&next))??))
}

pub fn look(tracker: &mut Tracker) -> Running {
    let mut running = Running::new();
    let is_pending = |signal| tracker.signals.is_pending(signal);
    for queue in tracker.queues.0.values_mut() {
        if let Access::Read(ring) = &mut queue.access {
            let key = (queue.agent, queue.number);
            running.extend(ring.running(is_pending).map(|kernel| (key, kernel)));
        }
    }
    // An intercepted queue hides its ring, but its oldest unfinished kernel is known.
    for job in tracker.jobs.unfinished() {
        if let Some(dispatch) = &mut job.dispatch {
            dispatch.barriers.retain(|one| one.blocks(is_pending));
            let symbol = if dispatch.barriers.is_empty() {
                dispatch.symbol
            } else {
                0
            };
            let key = (job.launch.agent, job.launch.stream as u32);
            let oldest = running.entry(key).or_insert((dispatch.index, symbol));
            *oldest = (dispatch.index, symbol).min(*oldest);
        }
    }
    running.retain(|_, (_, symbol)| *symbol != 0 && session::is_recording());
    running
}

/// What the trace has last been told.
#[derive(Default)]
pub struct Told(Running);

impl Told {
    pub fn update(&mut self, now: Running) {
        let stopped = self.0.keys().filter(|key| !now.contains_key(key));
        let started = now.iter().filter(|(key, new)| self.0.get(key) != Some(new));
        let changes = started.map(|(key, &(_, symbol))| (key, symbol));
        for (&(agent, queue), symbol) in changes.chain(stopped.map(|key| (key, 0))) {
            Recorder::current().write_body(&Executing {
                agent,
                queue,
                symbol: symbol.into(),
            });
        }
        self.0 = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARRIER: u32 = 0;

    /// Each packet is a symbol and a signal. Those below `read` are marked invalid.
    fn running(packets: &[(u32, u64)], read: u64, pending: &[u64]) -> Option<u32> {
        let packet_at = |index| {
            let (symbol, signal) = packets[index as usize];
            let kind = if symbol == BARRIER { 3 } else { 2 };
            let header = if index < read { 1 } else { kind };
            Packet([header, 0, 0, 0, symbol.into(), 0, 0, signal])
        };
        let found = find_running(
            (0..read, packets.len() as u64),
            &mut 0,
            packet_at,
            |signal| pending.contains(&signal),
            |packet| Some(packet.kernel_object() as u32).filter(|&symbol| symbol != BARRIER),
        );
        found.map(|(_, symbol)| symbol)
    }

    #[test]
    fn the_signals_decide_wherever_the_read_index_is() {
        let packets = [(1, 10), (2, 20), (3, 30)];
        for read in 1..=3 {
            assert_eq!(running(&packets, read, &[20, 30]), Some(2));
            assert_eq!(running(&packets, read, &[]), None);
        }
    }

    #[test]
    fn a_signal_in_use_again_does_not_revive_its_kernel() {
        assert_eq!(running(&[(1, 10), (2, 20), (3, 10)], 2, &[10, 20]), Some(2));
    }

    #[test]
    fn a_kernel_that_may_be_waiting_is_not_named() {
        for read in 0..=1 {
            assert_eq!(running(&[(BARRIER, 10), (2, 20)], read, &[10, 20]), None);
        }
        assert_eq!(running(&[(1, 0), (2, 20)], 1, &[20]), None);
    }
}
