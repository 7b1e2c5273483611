//! Point-to-point calls. Both ends of a message give it the same `seq`, because MPI delivers the
//! messages of one sender and tag in order, to receives in the order in which they were posted.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    abi::{Abi, Status},
    call::{Call, Labels},
    communicators::{self, Communicator, Direction},
    requests::{self, Pending},
    table::{Arg, MESSAGE_RECEIVED, MESSAGE_SENT},
};
use crate::record::ABSENT;

/// A rank and a tag on a communicator, as the program gave them.
#[derive(Clone)]
pub struct Envelope {
    comm: Option<Arc<Communicator>>,
    peer: i32,
    tag: i32,
}

impl Envelope {
    /// `None` for a receive from the null process.
    #[inline(always)]
    fn incoming(call: &Call, abi: &Abi) -> Option<Self> {
        let peer = call.int(Arg::Source);
        (peer >= 0 || peer == abi.any_source).then(|| Self {
            comm: communicators::of(call, abi).cloned(),
            peer,
            tag: call.int(Arg::ReceiveTag),
        })
    }

    #[inline(always)]
    fn labels(&self) -> Labels {
        communicators::labels(self.comm.as_ref(), self.peer, self.tag)
    }

    #[inline(always)]
    fn next(&self, direction: Direction) -> u64 {
        let comm = self.comm.as_ref();
        comm.map_or(ABSENT, |comm| {
            comm.next_message(direction, self.peer, self.tag)
        })
    }

    /// Numbers one sending of a persistent request.
    pub fn send(&self, bytes: u64) -> Labels {
        let seq = self.next(Direction::Out);
        Labels {
            bytes,
            seq,
            ..self.labels()
        }
    }

    #[inline(always)]
    pub fn post(self) -> Receive {
        static TURNS: AtomicU64 = AtomicU64::new(0);
        let place = match &self.comm {
            Some(comm) if !is_next_in_line(comm, self.peer, self.tag) => {
                comm.unnumbered.fetch_add(1, Relaxed);
                Place::Turn(TURNS.fetch_add(1, Relaxed))
            }
            _ => Place::Seq(self.next(Direction::In)),
        };
        Receive {
            envelope: self,
            place,
        }
    }
}

/// Whether a receive is sure to get the next message of its sender and tag. An earlier one with a
/// wildcard may take that.
#[inline(always)]
fn is_next_in_line(comm: &Communicator, source: i32, tag: i32) -> bool {
    source >= 0 && tag >= 0 && comm.unnumbered.load(Relaxed) == 0
}

/// Where a receive stands among the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Seq(u64),
    /// Its `seq` has to wait for its message. Turns count up in the order of posting.
    Turn(u64),
}

/// A receive that is under way.
pub struct Receive {
    envelope: Envelope,
    pub place: Place,
}

impl Receive {
    /// The labels of the message that arrived. Without a status, the receive has failed.
    #[inline(always)]
    pub fn finish(mut self, status: Option<Status>) -> Option<Labels> {
        let envelope = &mut self.envelope;
        let Some(status) = status.filter(|status| !status.is_cancelled) else {
            if let (Place::Seq(_), Some(comm)) = (self.place, &envelope.comm) {
                comm.take_back_message(Direction::In, envelope.peer, envelope.tag);
            }
            return None;
        };
        (envelope.peer, envelope.tag) = (status.source, status.tag);
        let seq = match self.place {
            Place::Seq(seq) => seq,
            Place::Turn(_) => envelope.next(Direction::In),
        };
        Some(Labels {
            bytes: status.bytes,
            seq,
            ..envelope.labels()
        })
    }

    pub fn show(self, call: &Call, status: Option<Status>) {
        if let Some(labels) = self.finish(status) {
            call.show_message(MESSAGE_RECEIVED, labels, [0, labels.bytes]);
        }
    }
}

impl Drop for Receive {
    #[inline(always)]
    fn drop(&mut self) {
        if let (Place::Turn(_), Some(comm)) = (self.place, &self.envelope.comm) {
            comm.unnumbered.fetch_sub(1, Relaxed);
        }
    }
}

/// Numbers the message that a call sends.
#[inline(always)]
fn outgoing(call: &Call, abi: &Abi) -> Labels {
    let (comm, peer, tag) = (
        communicators::of(call, abi),
        call.int(Arg::Peer),
        call.int(Arg::Tag),
    );
    let bytes = match peer {
        0.. => call.bytes(abi, Arg::SendCount, Arg::SendType),
        _ => 0,
    };
    let seq = match comm {
        Some(comm) => comm.next_message(Direction::Out, peer, tag),
        None => ABSENT,
    };
    Labels {
        bytes,
        seq,
        ..communicators::labels(comm, peer, tag)
    }
}

#[inline(always)]
fn end_send(call: &mut Call, abi: &Abi, bytes: u64) {
    let was_sent = call.succeeded() || abi.is_truncation(call.result());
    if !was_sent && let Some(comm) = communicators::of(call, abi) {
        comm.take_back_message(Direction::Out, call.int(Arg::Peer), call.int(Arg::Tag));
    }
    requests::track(call, abi, None);
    call.end([if was_sent { bytes } else { 0 }]);
}

pub fn send(call: &mut Call, abi: &Abi) {
    let message = outgoing(call, abi);
    call.begin(message);
    call.forward();
    end_send(call, abi, message.bytes);
}

/// Each of the two messages gets a slice of its own.
pub fn exchange(call: &mut Call, abi: &Abi) {
    let receive = Envelope::incoming(call, abi).map(Envelope::post);
    let message = outgoing(call, abi);
    call.begin(communicators::labels(communicators::of(call, abi), -1, -1));
    if message.peer != ABSENT {
        call.show_message(MESSAGE_SENT, message, [0, 0]);
    }
    let status = call.forward_for_status(abi);
    // MPICH leaves the status of `MPI_Isendrecv` unset, so its receive is only counted.
    if let Some(receive) = receive.filter(|_| !(call.has(Arg::Request) && call.succeeded())) {
        receive.show(call, status);
    }
    end_send(call, abi, message.bytes);
}

/// Posts a call's receive, or takes the one that a probe has matched. The labels say what the
/// program asks for.
#[inline(always)]
fn begin_receive(call: &mut Call, abi: &Abi) -> (Option<Receive>, Labels) {
    let receive = match call.has(Arg::Message) {
        true => requests::take_matched(call, abi),
        false => Envelope::incoming(call, abi).map(Envelope::post),
    };
    let asked = match &receive {
        Some(receive) => receive.envelope.labels(),
        None => communicators::labels(communicators::of(call, abi), -1, -1),
    };
    call.begin(asked);
    (receive, asked)
}

/// The peer and the tag, where the slice does not have them yet.
#[inline(always)]
fn news(asked: Labels, found: Labels) -> [u64; 2] {
    let new = |asked, found| if asked == ABSENT { found } else { ABSENT };
    [new(asked.peer, found.peer), new(asked.tag, found.tag)]
}

/// Most receives name their sender and tag. They are numbered at once, and need no `Receive`.
pub fn receive(call: &mut Call, abi: &Abi) {
    let (source, tag) = (call.int(Arg::Source), call.int(Arg::ReceiveTag));
    let comm = communicators::of(call, abi);
    let Some(comm) = comm.filter(|comm| is_next_in_line(comm, source, tag)) else {
        return receive_any(call, abi);
    };
    let seq = comm.next_message(Direction::In, source, tag);
    call.begin(communicators::labels(Some(comm), source, tag));
    if let Some(Status { bytes, .. }) = call.forward_for_status(abi) {
        return call.end([0, bytes, bytes, seq]);
    }
    if let Some(comm) = communicators::of(call, abi) {
        comm.take_back_message(Direction::In, source, tag);
    }
    call.end([]);
}

fn receive_any(call: &mut Call, abi: &Abi) {
    let (receive, asked) = begin_receive(call, abi);
    let status = call.forward_for_status(abi);
    match receive.and_then(|receive| receive.finish(status)) {
        Some(found) => {
            let [peer, tag] = news(asked, found);
            call.end([0, found.bytes, found.bytes, found.seq, peer, tag]);
        }
        None => call.end([]),
    }
}

pub fn post(call: &mut Call, abi: &Abi) {
    let (receive, _) = begin_receive(call, abi);
    match call.forward() {
        true => requests::track(call, abi, receive.map(Pending::Receive)),
        false => _ = receive.map(|receive| receive.finish(None)),
    }
    call.end([]);
}

pub fn probe(call: &mut Call, abi: &Abi) {
    let labels =
        |call: &Call, peer, tag| communicators::labels(communicators::of(call, abi), peer, tag);
    let asked = labels(call, call.int(Arg::Source), call.int(Arg::ReceiveTag));
    let envelope = Envelope::incoming(call, abi);
    call.begin(asked);
    let (Some(status), Some(mut envelope)) = (call.forward_for_status(abi), envelope) else {
        return call.end([]);
    };
    (envelope.peer, envelope.tag) = (status.source, status.tag);
    call.end(news(asked, envelope.labels()));
    if call.has(Arg::Message) {
        requests::keep_matched(call, abi, envelope.post());
    }
}

pub fn prepare(call: &mut Call, abi: &Abi) {
    let (comm, peer, tag) = (
        communicators::of(call, abi),
        call.int(Arg::Peer),
        call.int(Arg::Tag),
    );
    let envelope = match call.has(Arg::Source) {
        true => Envelope::incoming(call, abi),
        false => (peer >= 0).then(|| Envelope {
            comm: comm.cloned(),
            peer,
            tag,
        }),
    };
    call.begin(
        envelope
            .as_ref()
            .map_or(communicators::labels(comm, -1, -1), Envelope::labels),
    );
    if call.forward() {
        let pending = envelope.map(|envelope| match call.has(Arg::Source) {
            true => Pending::PersistentReceive(envelope, None),
            false => {
                Pending::PersistentSend(envelope, call.bytes(abi, Arg::SendCount, Arg::SendType))
            }
        });
        requests::track(call, abi, pending);
    }
    call.end([]);
}
