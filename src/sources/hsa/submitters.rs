//! Which HIP call wrote each packet, on route `rocprofiler`.
//!
//! The SDK asks on the thread that passes a packet on. That is another than the one that wrote it
//! when streams of two threads share a queue, or when the queue was full.

use std::{
    cell::Cell,
    ffi::c_void,
    ptr, slice,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use super::{
    packet::Packet,
    queues::{Header, Writer},
    runtime::{SUCCESS, Status},
    table::{Tables, originals},
};
use crate::sources::rocprofiler::tickets::{self, Ticket};

type Interceptor = unsafe extern "C-unwind" fn(*const Packet, u64, u64, *const Tickets, Writer);

originals! {
    CREATE = hsa_queue_create(u64, u32, u32, usize, *mut c_void, u32, u32, *mut *mut Header);
    DESTROY = hsa_queue_destroy(*mut Header);
    INTERCEPT = hsa_amd_queue_intercept_register(*mut Header, Interceptor, *const Tickets);
    RESERVE = hsa_queue_add_write_index_screlease(*const Header, u64) -> u64;
}

/// By a packet's index. HIP reserves places beyond the end of a full queue, so there are twice as
/// many as the queue has.
struct Tickets(Box<[AtomicU64]>);

impl Tickets {
    fn at(&self, index: u64) -> &AtomicU64 {
        &self.0[index as usize % self.0.len()]
    }
}

/// Packets on their way to the SDK, from the first that it has not asked about.
struct Passing<'a> {
    tickets: &'a Tickets,
    packets: slice::Iter<'a, Packet>,
    index: u64,
}

static QUEUES: RwLock<Vec<(usize, Arc<Tickets>)>> = RwLock::new(Vec::new());

thread_local! {
    static PASSING: Cell<*mut Passing<'static>> = const { Cell::new(ptr::null_mut()) };
}

pub fn wrap(tables: &mut Tables) {
    if INTERCEPT.find(tables).is_some() {
        CREATE.replace(tables, create);
        DESTROY.replace(tables, destroy);
        RESERVE.replace(tables, reserve);
    }
}

/// The ticket of the next dispatch that this thread is passing to the SDK.
pub fn next_ticket() -> Ticket {
    // SAFETY: the pointer is set only while `on_packets` waits further up this thread's stack.
    let Some(passing) = (unsafe { PASSING.get().as_mut() }) else {
        return tickets::current();
    };
    let skipped = passing.packets.position(Packet::is_dispatch);
    skipped.map_or(Ticket::default(), |skipped| {
        passing.index += skipped as u64 + 1;
        Ticket(passing.tickets.at(passing.index - 1).load(SeqCst))
    })
}

unsafe extern "C-unwind" fn create(
    agent: u64,
    size: u32,
    kind: u32,
    on_error: usize,
    data: *mut c_void,
    scratch: u32,
    lds: u32,
    result: *mut *mut Header,
) -> Status {
    // SAFETY: these are the caller's arguments. ROCr refuses an interceptor for a queue that the
    // SDK did not make for one, and runs the last one first. The tickets outlive the queue.
    unsafe {
        let status = CREATE.get()(agent, size, kind, on_error, data, scratch, lds, result);
        if status == SUCCESS {
            let places = (0..2 * (**result).size.max(1)).map(|_| AtomicU64::new(0));
            let tickets = Arc::new(Tickets(places.collect()));
            if INTERCEPT.get()(*result, on_packets, Arc::as_ptr(&tickets)) == SUCCESS {
                let mut queues = QUEUES.write().unwrap_or_else(PoisonError::into_inner);
                queues.push((*result as usize, tickets));
            }
        }
        status
    }
}

unsafe extern "C-unwind" fn destroy(queue: *mut Header) -> Status {
    let mut queues = QUEUES.write().unwrap_or_else(PoisonError::into_inner);
    let _in_use = Vec::from_iter(queues.extract_if(.., |(key, _)| *key == queue as usize));
    drop(queues);
    // SAFETY: this is the caller's argument.
    unsafe { DESTROY.get()(queue) }
}

unsafe extern "C-unwind" fn reserve(queue: *const Header, count: u64) -> u64 {
    // SAFETY: these are the caller's arguments.
    let first = unsafe { RESERVE.get()(queue, count) };
    let queues = QUEUES.read().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, places)) = queues.iter().find(|(key, _)| *key == queue as usize) {
        let Ticket(ticket) = tickets::current();
        for index in (first..).take(places.0.len().min(count as usize)) {
            places.at(index).store(ticket, SeqCst);
        }
    }
    first
}

unsafe extern "C-unwind" fn on_packets(
    packets: *const Packet,
    count: u64,
    index: u64,
    tickets: *const Tickets,
    write: Writer,
) {
    // SAFETY: ROCr passes that many packets, and the data that it was given.
    unsafe {
        let mut passing = Passing {
            tickets: &*tickets,
            packets: slice::from_raw_parts(packets, count as usize).iter(),
            index,
        };
        let outer = PASSING.replace(&raw mut passing);
        write(packets, count);
        PASSING.set(outer);
    }
}
