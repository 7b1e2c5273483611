//! The calls that make communicators. Each member works out the same id from what all are given.

use std::{
    fs::File,
    hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState},
    os::unix::fs::FileExt,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use rocsys_settings::ProcessFacts;

use super::{communicators, launches, succeeded};
use crate::{
    os::shielded,
    record::{ABSENT, Definition},
    session::{self, Recorder},
    sources::wrap::Call,
};

type UniqueId = [u64; 16];
const FIRST_STACK_WORD: usize = 6;
const NO_COLOR: i32 = -1;

/// A communicator whose handle RCCL has yet to hand out.
struct Awaited {
    /// Where it will put the handle.
    address: u64,
    id: u64,
    /// The thread whose group must end first. After that, the address may have gone.
    group: Option<u32>,
}

/// A communicator of which other processes may have ranks.
struct Joined {
    id: u64,
    ranks: u32,
    /// The lowest of this process's ranks, and how many it has.
    rank: u32,
    own: u32,
}

struct Creations {
    awaited: Vec<Awaited>,
    joined: Vec<Joined>,
    has_rank: bool,
}

static CREATIONS: Mutex<Creations> = Mutex::new(Creations {
    awaited: Vec::new(),
    joined: Vec::new(),
    has_rank: false,
});
/// Spares most groups the lock.
static ANY_IN_A_GROUP: AtomicBool = AtomicBool::new(false);

fn lock() -> MutexGuard<'static, Creations> {
    CREATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ids stay below 2^63, since the trace processor's integers are signed.
fn id_from(shared: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    shared.hash(&mut hasher);
    hasher.finish() >> 1
}

fn id_of_our_own() -> u64 {
    RandomState::new().hash_one(std::process::id()) >> 1
}

/// For a handle that no call has been seen to return.
pub fn id_of_unknown(handle: u64) -> u64 {
    // Unlike a load, this fails cleanly if the program has freed the place.
    let holds_it = |awaited: &mut Awaited| {
        let mut word = [0; 8];
        let read = |memory: File| memory.read_exact_at(&mut word, awaited.address);
        File::open("/proc/self/mem").and_then(read).is_ok() && u64::from_ne_bytes(word) == handle
    };
    let awaited = lock().awaited.extract_if(.., holds_it).next();
    awaited.map_or_else(id_of_our_own, |awaited| awaited.id)
}

impl Awaited {
    /// Its handle and id, if the handle is there.
    ///
    /// # Safety
    /// The call or group that RCCL may write the handle in is only just returning.
    unsafe fn settle(&self) -> Option<(u64, u64)> {
        // SAFETY: as the caller promises. A thread of RCCL's may be storing it.
        let handle = unsafe { AtomicU64::from_ptr(self.address as *mut u64) }.load(Relaxed);
        (handle != 0).then_some((handle, self.id))
    }
}

/// A call has succeeded that puts a handle at `address`: at once, when its group ends, or later
/// still if the communicator does not block.
fn expect(address: u64, id: u64) {
    let group = launches::is_grouping().then(|| Recorder::current().tid());
    let awaited = Awaited { address, id, group };
    lock().awaited.retain(|other| other.address != address);
    // Until its group ends, the place may still hold whatever the program left there.
    let settled = match group {
        // SAFETY: the call is returning.
        None => unsafe { awaited.settle() },
        Some(_) => None,
    };
    match settled {
        Some((handle, id)) => communicators::register(handle, id),
        None => {
            lock().awaited.push(awaited);
            ANY_IN_A_GROUP.fetch_or(group.is_some(), Relaxed);
        }
    }
}

pub fn group_ended(has_succeeded: bool) {
    if !ANY_IN_A_GROUP.load(Relaxed) {
        return;
    }
    shielded(|| {
        let (mut creations, mut settled) = (lock(), Vec::new());
        let own = Some(Recorder::current().tid());
        creations.awaited.retain_mut(|awaited| {
            if awaited.group != own {
                return true;
            }
            awaited.group = None;
            // SAFETY: its group is ending.
            let found = has_succeeded.then(|| unsafe { awaited.settle() });
            settled.extend(found.flatten());
            found == Some(None)
        });
        let is_grouped = |awaited: &Awaited| awaited.group.is_some();
        ANY_IN_A_GROUP.store(creations.awaited.iter().any(is_grouped), Relaxed);
        drop(creations);
        for (handle, id) in settled {
            communicators::register(handle, id);
        }
    });
}

/// Records a call that puts the handle of communicator `id` where its argument `handle_at` says.
fn create(call: &mut Call, words: &[u64], handle_at: usize, id: u64) -> u64 {
    let result = call.record(words);
    if succeeded(result) && id != ABSENT && call[handle_at] != 0 {
        shielded(|| expect(call[handle_at], id));
    }
    result
}

/// A call whose first arguments are the handle's place, the number of ranks and the rank. One
/// that `blocks` waits for all members to join.
fn join(call: &mut Call, unique: UniqueId, blocks: bool) -> u64 {
    let (ranks, rank) = (call[1] as u32, call[2] as u32);
    let id = id_from((unique, ranks));
    shielded(|| lock().note_member(id, ranks, rank));
    let result = create(call, &[id], 0, id);
    if !succeeded(result) {
        shielded(|| lock().joined.retain(|joined| joined.id != id));
    } else if blocks && !launches::is_grouping() {
        name_process(id);
    }
    result
}

fn id_on_stack(call: &Call) -> UniqueId {
    std::array::from_fn(|word| call[FIRST_STACK_WORD + word])
}

pub fn init_rank(call: &mut Call) -> u64 {
    join(call, id_on_stack(call), true)
}

pub fn init_rank_config(call: &mut Call) -> u64 {
    join(call, id_on_stack(call), false)
}

pub fn init_rank_scalable(call: &mut Call) -> u64 {
    if call[3] as i32 <= 0 || call[4] == 0 {
        return call.record(&[ABSENT]);
    }
    // SAFETY: RCCL reads the ids too.
    let first = unsafe { (call[4] as *const UniqueId).read_unaligned() };
    join(call, first, false)
}

pub fn init_all(call: &mut Call) -> u64 {
    let id = shielded(id_of_our_own).unwrap_or(ABSENT);
    let result = call.record(&[id]);
    if succeeded(result) {
        let places = (0..call[1] as i32).map(|rank| call[0] + 8 * rank as u64);
        shielded(|| places.for_each(|address| expect(address, id)));
    }
    result
}

/// Every member of the parent makes each split, with a colour or not.
pub fn split(call: &mut Call) -> u64 {
    let color = call[1] as i32;
    let ids = communicators::with(call[0], |parent| {
        let child = id_from((parent.id, parent.splits.take(), color));
        [parent.id, if color == NO_COLOR { ABSENT } else { child }]
    });
    let [parent, child] = ids.unwrap_or([ABSENT; 2]);
    name_process(parent);
    create(call, &[parent, child], 3, child)
}

/// The members that are left out do not call this, so it cannot be counted as splits are.
pub fn shrink(call: &mut Call) -> u64 {
    let parent = communicators::with(call[0], |parent| parent.id);
    let count = usize::try_from(call[2] as i32).ok();
    let child = parent.zip(count).filter(|_| call[1] != 0);
    let child = child.map_or(ABSENT, |(parent, count)| {
        // SAFETY: RCCL reads the list too.
        let excluded = unsafe { std::slice::from_raw_parts(call[1] as *const i32, count) };
        let in_any_order = excluded.iter().map(id_from).fold(0, u64::wrapping_add);
        id_from((parent, in_any_order))
    });
    create(call, &[parent.unwrap_or(ABSENT), child], 3, child)
}

impl Creations {
    fn note_member(&mut self, id: u64, ranks: u32, rank: u32) {
        if self.has_rank {
            return;
        }
        match self.joined.iter_mut().find(|joined| joined.id == id) {
            Some(joined) => (joined.rank, joined.own) = (joined.rank.min(rank), joined.own + 1),
            None => self.joined.push(Joined {
                id,
                ranks,
                rank,
                own: 1,
            }),
        }
        self.joined.retain(|joined| joined.own < joined.ranks);
    }

    /// The first communicator with other processes, once all of its members have joined.
    fn take_rank(&mut self, ready: u64) -> Option<Definition> {
        self.joined.iter().find(|joined| joined.id == ready)?;
        let Joined { rank, ranks, .. } = self.joined.drain(..).next()?;
        self.has_rank = true;
        let ranks = Some(ranks);
        Some(Definition::Rank { rank, ranks })
    }
}

/// Gives the process a rank, unless its launcher has. All members of `ready` have joined it.
pub fn name_process(ready: u64) {
    shielded(|| {
        let rank = lock().take_rank(ready);
        if let Some(rank) = rank.filter(|_| ProcessFacts::current().rank.is_none()) {
            session::define(&rank);
        }
    });
}
