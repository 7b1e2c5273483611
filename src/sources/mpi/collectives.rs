//! Collective, one-sided and file calls, and the bytes that each hands over and takes in.
//!
//! An argument that MPI ignores on this rank may hold anything, and is never looked at.

use super::{
    abi::Abi,
    call::{Call, Labels},
    communicators::{self, Shape},
    requests::{self, Pending},
    table::{Arg, Role},
};
use crate::record::ABSENT;

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    Barrier,
    Broadcast,
    Reduce,
    AllReduce,
    ReduceScatter,
    Gather,
    Scatter,
    AllGather,
    AllToAll,
    NeighborGather,
    NeighborAllToAll,
}

/// The arguments that describe what a call sends, or what it receives.
struct Side<'a> {
    call: &'a Call<'a>,
    abi: &'a Abi,
    buffer: Arg,
    count: Arg,
    counts: Arg,
    datatype: Arg,
    datatypes: Arg,
}

impl<'a> Side<'a> {
    #[inline(always)]
    fn both(call: &'a Call<'a>, abi: &'a Abi) -> [Self; 2] {
        use Arg::*;
        [
            [SendBuffer, SendCount, SendCounts, SendType, SendTypes],
            [
                ReceiveBuffer,
                ReceiveCount,
                ReceiveCounts,
                ReceiveType,
                ReceiveTypes,
            ],
        ]
        .map(|[buffer, count, counts, datatype, datatypes]| Self {
            call,
            abi,
            buffer,
            count,
            counts,
            datatype,
            datatypes,
        })
    }

    fn is_in_place(&self) -> bool {
        self.call.word(self.buffer) == Some(self.abi.in_place)
    }

    /// The bytes of a side that has one count.
    #[inline(always)]
    fn part(&self) -> u64 {
        self.call.bytes(self.abi, self.count, self.datatype)
    }

    /// The bytes for one of the ranks that the call has counts for.
    fn part_of(&self, rank: u32) -> u64 {
        let (call, at) = (self.call, rank as usize);
        if !call.has(self.counts) {
            return self.part();
        }
        // SAFETY: MPI reads these too.
        let (count, datatype) = unsafe {
            let count = match call.entry.is_large {
                true => call.element::<i64>(self.counts, at),
                false => call.element::<i32>(self.counts, at).map(i64::from),
            };
            let own_type = || call.handle_at(self.abi, self.datatypes, at);
            (count, call.word(self.datatype).or_else(own_type))
        };
        self.abi.bytes(count.unwrap_or(0), datatype.unwrap_or(0))
    }

    fn whole(&self, ranks: u32) -> u64 {
        match self.call.has(self.counts) || ranks == 0 {
            true => (0..ranks)
                .map(|rank| self.part_of(rank))
                .fold(0, u64::saturating_add),
            false => self.part().saturating_mul(ranks.into()),
        }
    }
}

/// The bytes sent and received.
#[inline(always)]
fn traffic(call: &Call, abi: &Abi, pattern: Pattern, shape: &Shape) -> (u64, u64) {
    use Pattern::*;
    let [send, receive] = Side::both(call, abi);
    let (root, peers) = (call.int(Arg::Root), shape.remote_size.unwrap_or(shape.size));
    // In an intercommunicator, the root's group has no part but the root's.
    let (is_root, has_part) = match shape.remote_size {
        Some(_) => (root == abi.root, root >= 0),
        None => (root == shape.rank as i32, true),
    };
    let at_root = |side: &Side| if is_root { side.whole(peers) } else { 0 };
    let own_part = |side: &Side, other: &Side| match side.is_in_place() {
        true if is_root || pattern == AllGather => other.part_of(shape.rank),
        false if has_part || pattern == AllGather => side.part(),
        _ => 0,
    };
    let part_if = |condition| if condition { send.part() } else { 0 };
    match pattern {
        Barrier => (0, 0),
        Broadcast => (part_if(is_root), part_if(has_part && !is_root)),
        Reduce => (part_if(has_part), part_if(is_root)),
        AllReduce => [send.part(); 2].into(),
        ReduceScatter => (receive.whole(shape.size), receive.part_of(shape.rank)),
        Gather => (own_part(&send, &receive), at_root(&receive)),
        Scatter => (at_root(&send), own_part(&receive, &send)),
        AllGather => (own_part(&send, &receive), receive.whole(peers)),
        AllToAll if send.is_in_place() => [receive.whole(peers); 2].into(),
        AllToAll => (send.whole(peers), receive.whole(peers)),
        NeighborGather => (
            part_if(shape.destinations > 0),
            receive.whole(shape.sources),
        ),
        NeighborAllToAll => (send.whole(shape.destinations), receive.whole(shape.sources)),
    }
}

pub fn collective(call: &mut Call, abi: &Abi, pattern: Pattern) {
    let (comm, root) = (communicators::of(call, abi), call.int(Arg::Root));
    let mut labels = communicators::labels(comm, root, -1);
    let (mut sent, mut received) = (0, 0);
    if let Some(comm) = comm {
        (sent, received) = traffic(call, abi, pattern, &comm.shape);
        (labels.bytes, labels.seq) = (sent.max(received), comm.next_collective());
        if root == abi.root {
            labels.peer = labels.rank;
        }
    }
    call.begin(labels);
    if !call.forward()
        && let Some(comm) = communicators::of(call, abi)
    {
        comm.take_back_collective();
    }
    let is_persistent = call.entry.is_persistent;
    let pending = is_persistent.then_some(Pending::PersistentCollective { sent, received });
    requests::track(call, abi, pending);
    match is_persistent || call.entry.role == Role::Together {
        true => call.end([]),
        false => call.end_with_traffic(sent, received),
    }
}

/// A one-sided call, with or without data.
pub fn access(call: &mut Call, abi: &Abi) {
    let peer = call.int(Arg::Peer);
    let labels = communicators::labels(communicators::of(call, abi), peer, -1);
    let [send, receive] = Side::both(call, abi);
    let only_reads = call.word(Arg::Op).map(|op| abi.handle(op)) == Some(abi.no_op);
    let sent = if peer < 0 || only_reads {
        0
    } else {
        send.part()
    };
    let received = if peer < 0 { 0 } else { receive.part() };
    let has_data = call.entry.role == Role::Access;
    let bytes = if has_data { sent.max(received) } else { ABSENT };
    call.begin(Labels { bytes, ..labels });
    call.forward();
    requests::track(call, abi, None);
    match has_data {
        true => call.end_with_traffic(sent, received),
        false => call.end([]),
    }
}

/// A read may end early, so the bytes come from the status if the call has one.
pub fn io(call: &mut Call, abi: &Abi) {
    let mut labels = communicators::labels(communicators::of(call, abi), -1, -1);
    if !call.has(Arg::Status) {
        labels.bytes = call.bytes(abi, Arg::SendCount, Arg::SendType);
    }
    call.begin(labels);
    let status = call.forward_for_status(abi);
    requests::track(call, abi, None);
    call.end([status.map_or(ABSENT, |status| status.bytes)]);
}
