//! Capture by `perf_event_open`, which the program cannot notice.
//!
//! Each thread that exists at the start gets an event on each CPU, and later threads inherit
//! them. The events of one CPU share a ring, so memory does not grow with the threads.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, process, time::Duration};

use perf_event_open_sys::{bindings::*, ioctls, perf_event_open};
use rustc_hash::FxHashSet;

use crate::events::Event;
use crate::os::{self, checked, word_at};
use crate::ring::Ring;
use crate::threads::{self, Threads};
use crate::unwind::{Capture, Registers, STACK_BYTES};

const RING_BYTES: std::ops::RangeInclusive<usize> = 256 << 10..=4 << 20;
const ALL_RINGS_BYTES: usize = 128 << 20;
/// The default of `kernel.perf_event_mlock_kb`, which comes on top of `ulimit -l`.
const FREE_BYTES_PER_CPU: usize = 512 << 10;
const BP_SP_IP: u64 = 0b111 << 6;
/// A program that keeps making threads must not hold up the start.
const MOST_LISTINGS: usize = 4;

// The words of a sample record, after its header.
const PID_TID: usize = 1;
const TIME: usize = 2;
const EVENT_ID: usize = 3;
const ABI: usize = 4;
const BP: usize = 5;
const SP: usize = 6;
const IP: usize = 7;
const STACK_ROOM: usize = 8;
const STACK: usize = 9;

pub struct Perf {
    rings: Vec<Ring>,
    redirected: Vec<OwnedFd>,
    ring_bytes: usize,
    frequency: u32,
    scratch: Vec<u8>,
}

impl Perf {
    /// `frequency` is the samples to expect from one CPU in a second.
    pub fn start(event: Event, period: u64, frequency: u32) -> io::Result<Self> {
        let cpus = os::usable_cpus()?;
        let mut attributes = permitted_attributes(event, period, cpus[0])?;
        let mut ring_bytes = ring_bytes(frequency, cpus.len());
        loop {
            let mut perf = Self {
                rings: vec![],
                redirected: vec![],
                ring_bytes,
                frequency,
                scratch: vec![],
            };
            match perf.attach_all(&mut attributes, &cpus) {
                Ok(()) => return Ok(perf),
                // The user's other processes may hold much of the lockable memory.
                Err(error)
                    if ring_bytes > *RING_BYTES.start()
                        && matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) =>
                {
                    ring_bytes /= 2
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn attach_all(&mut self, attributes: &mut perf_event_attr, cpus: &[i32]) -> io::Result<()> {
        let mut seen = FxHashSet::from_iter([os::tid()]);
        // A thread may be born between the listing and its parent's events.
        for _ in 0..MOST_LISTINGS {
            let mut tids = threads::list()?;
            tids.retain(|&tid| seen.insert(tid) && !threads::is_ours(tid));
            if tids.is_empty() {
                break;
            }
            for tid in tids {
                match self.attach(attributes, tid, cpus) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    other => other?,
                }
            }
        }
        Ok(())
    }

    fn attach(
        &mut self,
        attributes: &mut perf_event_attr,
        tid: u32,
        cpus: &[i32],
    ) -> io::Result<()> {
        for (index, &cpu) in cpus.iter().enumerate() {
            let event = open(attributes, tid, cpu)?;
            if let Some(ring) = self.rings.get(index) {
                // SAFETY: both are perf events.
                checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.owner.as_raw_fd()) })?;
                self.redirected.push(event);
            } else {
                self.rings.push(Ring::new(event, self.ring_bytes)?);
            }
        }
        Ok(())
    }

    pub fn time_to_fill(&self) -> Duration {
        Duration::from_secs((self.ring_bytes / STACK_BYTES) as u64) / self.frequency
    }

    fn events(&self) -> impl Iterator<Item = &OwnedFd> {
        self.rings
            .iter()
            .map(|ring| &ring.owner)
            .chain(&self.redirected)
    }

    /// A ring tells of a loss only with its next record, so this is for the end. Before Linux 6.0
    /// it is zero.
    pub fn lost_in_all(&self) -> u64 {
        let lost = |event: &OwnedFd| {
            let mut count_and_lost = [0_u64; 2];
            // SAFETY: the array has the stated size.
            unsafe { libc::read(event.as_raw_fd(), count_and_lost.as_mut_ptr().cast(), 16) };
            count_and_lost[1]
        };
        self.events().map(lost).sum()
    }

    pub fn set_paused(&self, paused: bool) {
        let switch = if paused {
            ioctls::DISABLE
        } else {
            ioctls::ENABLE
        };
        for event in self.events() {
            // SAFETY: it is a perf event. The call reaches the copies that threads inherited.
            unsafe { switch(event.as_raw_fd(), 0) };
        }
    }

    /// Hands over what has been captured, oldest first. Returns how many samples were lost.
    pub fn drain(
        &mut self,
        threads: &mut Threads,
        mut each: impl FnMut(&mut Threads, Capture),
    ) -> u64 {
        let (pid, suspended) = (process::id(), os::time_suspended());
        let unread: Vec<_> = self.rings.iter().map(Ring::unread).collect();
        let (mut samples, mut lost) = (vec![], 0);
        for (index, ring) in self.rings.iter().enumerate() {
            let mut position = unread[index].start;
            while position < unread[index].end {
                let mut word = |number: usize| {
                    let bytes = ring.bytes(position + 8 * number as u64, 8, &mut self.scratch);
                    word_at(bytes, 0).unwrap_or(0)
                };
                let (kind, length) = (word(0) as u32, word(0) >> 48);
                let tid = (word(PID_TID) >> 32) as u32;
                let in_this_process = word(PID_TID) as u32 == pid;
                match kind {
                    PERF_RECORD_SAMPLE
                        if in_this_process
                            && word(ABI) == u64::from(PERF_SAMPLE_REGS_ABI_64)
                            && threads.get(tid).listens_to(index, word(EVENT_ID)) =>
                    {
                        samples.push((word(TIME) + suspended, tid, index, position, length));
                    }
                    // Names a thread that may be gone before /proc is read.
                    PERF_RECORD_COMM if in_this_process => {
                        let name =
                            ring.bytes(position + 16, length as usize - 16, &mut self.scratch);
                        threads
                            .get(tid)
                            .rename(name.split(|&byte| byte == 0).next().unwrap_or(name));
                    }
                    PERF_RECORD_LOST => lost += word(2),
                    _ => {}
                }
                position += length;
            }
        }
        samples.sort_unstable();
        for (time, tid, index, position, length) in samples {
            let record = self.rings[index].bytes(position, length as usize, &mut self.scratch);
            match parse_sample(record, tid, time) {
                Some(capture) => each(threads, capture),
                None => lost += 1,
            }
        }
        for (ring, unread) in self.rings.iter_mut().zip(unread) {
            ring.release(unread.end);
        }
        lost
    }
}

fn parse_sample(record: &[u8], tid: u32, time: u64) -> Option<Capture<'_>> {
    let word = |number| word_at(record, 8 * number);
    let registers = Registers {
        ip: word(IP)?,
        sp: word(SP)?,
        bp: Some(word(BP)?),
    };
    let filled = word(STACK + word(STACK_ROOM)? as usize / 8)? as usize;
    let stack = record.get(8 * STACK..8 * STACK + filled)?;
    Some(Capture {
        tid,
        time,
        weight: 1,
        registers,
        stack,
    })
}

/// Room for 60 ms, but half of the lockable memory stays with the program, for RDMA.
fn ring_bytes(frequency: u32, cpus: usize) -> usize {
    let wanted = (frequency as usize * STACK_BYTES * 60 / 1000).next_power_of_two();
    let allowed =
        (os::lockable_bytes() / 2 / cpus + FREE_BYTES_PER_CPU).min(ALL_RINGS_BYTES / cpus);
    wanted
        .min(1 << allowed.ilog2())
        .clamp(*RING_BYTES.start(), *RING_BYTES.end())
}

/// Asks for the most, and gives up what this kernel or this user cannot have.
fn permitted_attributes(event: Event, period: u64, cpu: i32) -> io::Result<perf_event_attr> {
    let mut attributes = perf_event_attr {
        type_: event.kind,
        size: size_of::<perf_event_attr>() as u32,
        config: event.config.into(),
        sample_type: (PERF_SAMPLE_TID
            | PERF_SAMPLE_TIME
            | PERF_SAMPLE_ID
            | PERF_SAMPLE_REGS_USER
            | PERF_SAMPLE_STACK_USER) as u64,
        read_format: PERF_FORMAT_LOST.into(),
        sample_regs_user: BP_SP_IP,
        sample_stack_user: STACK_BYTES as u32,
        // Hardware events refuse CLOCK_BOOTTIME, which cannot be read in an NMI.
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.sample_period = period;
    attributes.set_use_clockid(1);
    attributes.set_comm(1);
    attributes.set_inherit(1);
    attributes.set_inherit_thread(1);
    attributes.set_exclude_hv(1);
    loop {
        let Err(error) = open(&mut attributes, os::tid(), cpu) else {
            return Ok(attributes);
        };
        match error.raw_os_error() {
            Some(libc::EACCES)
                if attributes.exclude_kernel() == 0 && !event.happens_only_in_kernel() =>
            {
                attributes.set_exclude_kernel(1)
            }
            Some(libc::EINVAL) if attributes.read_format != 0 => attributes.read_format = 0,
            // Before Linux 5.13 child processes inherit too, and `drain` leaves them out.
            Some(libc::EINVAL) if attributes.inherit_thread() == 1 => {
                attributes.set_inherit_thread(0)
            }
            _ => return Err(error),
        }
    }
}

fn open(attributes: &mut perf_event_attr, tid: u32, cpu: i32) -> io::Result<OwnedFd> {
    // SAFETY: the attributes state their own size, and the descriptor is new.
    unsafe {
        let descriptor =
            perf_event_open(attributes, tid as i32, cpu, -1, PERF_FLAG_FD_CLOEXEC.into());
        Ok(OwnedFd::from_raw_fd(checked(descriptor)?))
    }
}
