//! What each `ncclComm_t` stands for. A thread that has used one finds it again without a lock.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ffi::{CStr, c_void},
    mem,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::{SUCCESS, TABLE, creation, traffic::Pattern};
use crate::{
    os::shielded,
    sources::{agents, libraries, wrap::Callee},
};

type Communicators = BTreeMap<u64, Arc<Communicator>>;

static ALL: Mutex<Communicators> = Mutex::new(BTreeMap::new());
/// Counts the changes that make the threads' copies stale.
static REVISION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static USED: RefCell<(u64, Communicators)> = const { RefCell::new((0, BTreeMap::new())) };
}

pub struct Communicator {
    /// The same in every member.
    pub id: u64,
    pub splits: Sequence,
    member: OnceLock<Member>,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub ranks: u32,
    pub rank: u32,
    pub agent: Option<u32>,
}

/// This process's part in a communicator that is ready.
pub struct Member {
    pub place: Place,
    collectives: Sequence,
    /// To and from each rank.
    messages: Box<[[Sequence; 2]]>,
}

/// RCCL lets one thread at a time use a communicator, so counting needs no locked instruction.
#[derive(Default)]
pub struct Sequence(AtomicU64);

impl Sequence {
    pub fn take(&self) -> u64 {
        let next = self.0.load(Relaxed);
        self.0.store(next + 1, Relaxed);
        next
    }

    /// For a call that RCCL refused, which the other members will not count either.
    pub fn give_back(&self) {
        self.0
            .store(self.0.load(Relaxed).saturating_sub(1), Relaxed);
    }
}

impl Member {
    /// `None` if there is no such peer.
    pub fn sequence(&self, pattern: Pattern, peer: u32) -> Option<&Sequence> {
        let messages = self.messages.get(peer as usize);
        match pattern {
            Pattern::Send => messages.map(|[to, _]| to),
            Pattern::Receive => messages.map(|[_, from]| from),
            _ => Some(&self.collectives),
        }
    }

    /// Asks the library that defines `callee`.
    fn ask(handle: u64, callee: Callee) -> Option<Self> {
        type Question = unsafe extern "C" fn(u64, &mut u32) -> u32;
        let library = callee.library()?;
        let ask = |name: &CStr| {
            let (address, mut answer) = (library.symbol(name)?.as_ptr(), 0);
            // SAFETY: that is these functions' type, and the call is about to use the handle too.
            let status =
                unsafe { mem::transmute::<*mut c_void, Question>(address)(handle, &mut answer) };
            (status == SUCCESS).then_some(answer)
        };
        let place = Place {
            ranks: ask(c"ncclCommCount")?,
            rank: ask(c"ncclCommUserRank")?,
            agent: agents::of_hip_ordinal(ask(c"ncclCommCuDevice")?).map(|agent| agent.number),
        };
        Some(Self {
            place,
            collectives: Sequence::default(),
            messages: (0..place.ranks).map(|_| Default::default()).collect(),
        })
    }
}

impl Communicator {
    fn new(id: u64) -> Arc<Self> {
        Arc::new(Self {
            id,
            splits: Sequence::default(),
            member: OnceLock::new(),
        })
    }

    #[inline]
    pub fn member(&self, handle: u64, callee: Callee) -> Option<&Member> {
        self.member.get().or_else(|| self.first_use(handle, callee))
    }

    #[cold]
    fn first_use(&self, handle: u64, callee: Callee) -> Option<&Member> {
        let member = shielded(|| {
            // A collective that is captured in a pause has to be named when its graph runs.
            TABLE.ensure_declared();
            libraries::announce();
            creation::name_process(self.id);
            Member::ask(handle, callee)
        })??;
        Some(self.member.get_or_init(|| member))
    }
}

fn all() -> MutexGuard<'static, Communicators> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn register(handle: u64, id: u64) {
    all().insert(handle, Communicator::new(id));
    REVISION.fetch_add(1, Relaxed);
}

/// Gives the id that it had.
pub fn forget(handle: u64) -> Option<u64> {
    let id = shielded(|| all().remove(&handle).map(|communicator| communicator.id));
    REVISION.fetch_add(1, Relaxed);
    id?
}

/// `None` for a null handle.
#[inline(always)]
pub fn with<T>(handle: u64, look: impl Fn(&Communicator) -> T) -> Option<T> {
    let through_own_copy = |used: &RefCell<(u64, Communicators)>| {
        let (revision, used) = &mut *used.try_borrow_mut().ok()?;
        let present = REVISION.load(Relaxed);
        if mem::replace(revision, present) != present {
            used.clear();
        }
        if let Some(communicator) = used.get(&handle) {
            return Some(look(communicator));
        }
        Some(look(used.entry(handle).or_insert(find(handle)?)))
    };
    // A thread's copy is gone by the time that exit handlers run.
    USED.try_with(through_own_copy)
        .unwrap_or_else(|_| find(handle).map(|communicator| look(&communicator)))
}

#[cold]
fn find(handle: u64) -> Option<Arc<Communicator>> {
    let unknown = || Communicator::new(creation::id_of_unknown(handle));
    (handle != 0).then(|| shielded(|| all().entry(handle).or_insert_with(unknown).clone()))?
}
