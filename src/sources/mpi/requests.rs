//! Follows requests from the call that makes them to the one that completes them.

use std::cell::Cell;

use super::{
    abi::Abi,
    call::Call,
    map::Handles,
    messages::{Envelope, Receive},
    table::{Arg, MESSAGE_SENT},
};

/// Requests, and messages that a probe has matched. MPI lets one thread at a time use each. The
/// few that it hands to many at once stand for sends and null receives, which are not kept here.
static PENDING: Handles<Pending> = Handles::new();

pub enum Pending {
    Receive(Receive),
    /// With the receive, from a start until its completion.
    PersistentReceive(Envelope, Option<Receive>),
    /// With its bytes.
    PersistentSend(Envelope, u64),
    PersistentCollective {
        sent: u64,
        received: u64,
    },
}

/// Notes what the request of a call stands for, if the call has made one.
#[inline(always)]
pub fn track(call: &Call, abi: &Abi, pending: Option<Pending>) {
    if call.succeeded()
        && let Some(handle) = call.handle_in(abi, Arg::Request)
    {
        // SAFETY: the program does not have the handle yet.
        unsafe {
            match pending {
                Some(pending) => PENDING.put(handle, pending),
                // Its last owner may have completed it inside another call, where we do not look.
                None => drop(PENDING.take(handle)),
            }
        }
    }
}

pub fn keep_matched(call: &Call, abi: &Abi, receive: Receive) {
    if let Some(handle) = call.handle_in(abi, Arg::Message) {
        // SAFETY: the program does not have the handle yet.
        unsafe { PENDING.put(handle, Pending::Receive(receive)) };
    }
}

pub fn take_matched(call: &Call, abi: &Abi) -> Option<Receive> {
    // SAFETY: this thread is receiving the message.
    match unsafe { PENDING.take(call.handle_in(abi, Arg::Message)?)? } {
        Pending::Receive(receive) => Some(receive),
        _ => None,
    }
}

fn length(call: &Call) -> usize {
    call.word(Arg::Length)
        .map_or(1, |length| (length as i32).max(0) as usize)
}

/// A request of a call, which is out of `PENDING` while MPI has it: once MPI has freed a handle,
/// another thread may get it.
struct Held {
    index: usize,
    handle: u64,
    pending: Pending,
    /// Which status is its own, once it has completed.
    status: Option<usize>,
}

impl Held {
    fn all<'a>(call: &'a Call, abi: &'a Abi) -> impl Iterator<Item = Self> + 'a {
        // SAFETY: the array has that length, and its requests are this thread's for the call.
        (0..length(call)).filter_map(move |index| unsafe {
            let handle = call.handle_at(abi, Arg::Requests, index)?;
            let (pending, status) = (PENDING.take(handle)?, None);
            Some(Self {
                index,
                handle,
                pending,
                status,
            })
        })
    }

    /// Keeps following the request, unless MPI has freed it.
    fn put_back(self, call: &Call, abi: &Abi) {
        // SAFETY: as in `all`.
        unsafe {
            if call.handle_at(abi, Arg::Requests, self.index) == Some(self.handle) {
                PENDING.put(self.handle, self.pending);
            }
        }
    }

    fn receive(&self) -> Option<&Receive> {
        match &self.pending {
            Pending::Receive(receive) => Some(receive),
            Pending::PersistentReceive(_, receive) => receive.as_ref(),
            _ => None,
        }
    }
}

pub fn start(call: &mut Call, abi: &Abi) {
    call.begin_plain();
    let mut traffic = [0_u64; 2];
    if call.forward() {
        for mut held in Held::all(call, abi) {
            match &mut held.pending {
                Pending::PersistentSend(envelope, bytes) => {
                    call.show_message(MESSAGE_SENT, envelope.send(*bytes), [*bytes, 0]);
                }
                Pending::PersistentReceive(envelope, receive) => {
                    *receive = Some(envelope.clone().post())
                }
                Pending::PersistentCollective { sent, received } => {
                    traffic = [traffic[0] + *sent, traffic[1] + *received];
                }
                Pending::Receive(_) => {}
            }
            held.put_back(call, abi);
        }
    }
    call.end(traffic);
}

pub fn discard(call: &mut Call, abi: &Abi) {
    Held::all(call, abi).for_each(drop);
    call.record_plain();
}

/// A thread keeps its buffers, so that it allocates only for more requests than ever before.
#[derive(Default)]
struct Scratch {
    held: Vec<Held>,
    statuses: Vec<[u64; 3]>,
}

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

pub fn complete(call: &mut Call, abi: &Abi) {
    let mut scratch = None;
    for held in Held::all(call, abi) {
        let take = || {
            SCRATCH
                .try_with(Cell::take)
                .ok()
                .flatten()
                .unwrap_or_default()
        };
        scratch.get_or_insert_with(take).held.push(held);
    }
    call.begin_plain();
    match scratch {
        Some(mut scratch) => {
            scratch.complete(call, abi);
            _ = SCRATCH.try_with(|kept| kept.set(Some(scratch)));
        }
        None => _ = call.forward(),
    }
    call.end([]);
}

impl Scratch {
    fn complete(&mut self, call: &mut Call, abi: &Abi) {
        if self.statuses.len() < length(call) {
            self.statuses.resize(length(call), [0; 3]);
        }
        // SAFETY: there is a status for each request.
        let succeeded = unsafe { call.forward_with_statuses(abi, self.statuses.as_mut_ptr()) };
        if succeeded && call.is_flagged() {
            self.find_statuses(call);
            // Receives with wildcards are numbered in the order in which they were posted.
            self.held
                .sort_unstable_by_key(|held| held.status.and(held.receive()).map(|one| one.place));
        }
        for mut held in self.held.drain(..) {
            // SAFETY: the request has completed, so MPI has filled its status.
            let status = held
                .status
                .and_then(|index| unsafe { call.status(abi, index) });
            match held.pending {
                Pending::Receive(receive) if status.is_some() => {
                    receive.show(call, status);
                    continue;
                }
                Pending::PersistentReceive(_, ref mut receive) if status.is_some() => {
                    if let Some(receive) = receive.take() {
                        receive.show(call, status);
                    }
                }
                _ => {}
            }
            held.put_back(call, abi);
        }
    }

    fn find_statuses(&mut self, call: &Call) {
        if !call.has(Arg::Index) {
            return self
                .held
                .iter_mut()
                .for_each(|held| held.status = Some(held.index));
        }
        // SAFETY: the call has succeeded, and has written that many indices.
        unsafe {
            let completed = call.element::<i32>(Arg::OutCount, 0).unwrap_or(1);
            for status in 0..completed.max(0) as usize {
                let index = call.element::<i32>(Arg::Index, status).unwrap_or(-1) as usize;
                if let Ok(at) = self.held.binary_search_by_key(&index, |held| held.index) {
                    self.held[at].status = Some(status);
                }
            }
        }
    }
}
