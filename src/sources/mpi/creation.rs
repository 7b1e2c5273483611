//! Gives each new communicator a number that all its members work out alike, without talking.

use std::{
    ffi::CStr,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    abi::Abi,
    call::{Call, Labels},
    communicators::{self, Communicator, KNOWN, Shape},
    map::Map,
    requests,
    table::{Arg, Role},
};
use crate::{os::shielded, record::ABSENT};

const WORLD_ID: u64 = 0;
const THREAD_MULTIPLE: i32 = 3;
const DISTRIBUTED_GRAPH: i32 = 3;

/// A program that uses only sessions must not touch `MPI_COMM_WORLD`.
static HAS_WORLD: AtomicBool = AtomicBool::new(false);

/// The hasher's keys are fixed. The trace processor's integers are signed.
fn id_of(origin: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    origin.hash(&mut hasher);
    hasher.finish() >> 1
}

/// Returns the process's rank, and the number of ranks.
pub fn start_world(abi: &Abi) -> Option<(u32, u32)> {
    HAS_WORLD.store(true, Relaxed);
    let is_threaded = abi
        .thread_level()
        .is_none_or(|level| level >= THREAD_MULTIPLE);
    communicators::IS_THREADED.store(is_threaded, Relaxed);
    let shape = |handle| Live { abi, handle }.shape();
    let (world, own) = (shape(abi.world)?, shape(abi.own)?);
    // SAFETY: no thread may use them before `MPI_Init` has returned.
    unsafe {
        KNOWN.put(abi.world, Communicator::new(WORLD_ID, world));
        KNOWN.put(abi.own, Communicator::new(id_of(world.rank), own));
    }
    Some((world.rank, world.size))
}

pub fn end_world() {
    HAS_WORLD.store(false, Relaxed);
}

pub fn create(call: &mut Call, abi: &Abi) {
    let parent = communicators::of(call, abi).cloned();
    let seq = parent
        .as_ref()
        .map_or(ABSENT, |parent| parent.next_collective());
    match call.entry.role {
        Role::Assemble => call.begin_plain(),
        _ => call.begin(Labels {
            seq,
            ..communicators::labels(parent.as_ref(), -1, -1)
        }),
    }
    let id = match call.forward() {
        true => shielded(|| learn(call, abi, parent.as_deref(), seq)).flatten(),
        false => {
            parent.inspect(|parent| parent.take_back_collective());
            None
        }
    };
    requests::track(call, abi, None);
    call.end([id.unwrap_or(ABSENT)]);
}

fn learn(call: &Call, abi: &Abi, parent: Option<&Communicator>, seq: u64) -> Option<u64> {
    let handle = (call.handle_in(abi, Arg::New)).or_else(|| call.handle_in(abi, Arg::NewFile));
    let handle = handle.filter(|&handle| handle != abi.null_comm)?;
    // SAFETY: the program does not have the handle yet.
    unsafe { KNOWN.take(handle) };
    let origin = parent
        .map(|parent| (parent.id, seq))
        .filter(|&(id, _)| id != ABSENT);
    let live = Live { abi, handle };
    let (id, shape) = match call.entry.role {
        // It may be no communicator, or not be ready yet.
        Role::Copy => (origin.map(id_of), parent?.shape),
        // Those that one call makes share no member, so their first members tell them apart.
        Role::Split => (origin.zip(live.members(1)).map(id_of), live.shape()?),
        _ => (assembled_id(&live, call.int(Arg::Tag)), live.shape()?),
    };
    // SAFETY: as above.
    unsafe { KNOWN.put(handle, Communicator::new(id.unwrap_or(ABSENT), shape)) };
    id
}

/// Each member has taken part in making all earlier communicators of just these members.
fn assembled_id(live: &Live, tag: i32) -> Option<u64> {
    static MADE: Map<AtomicU64> = Map::new();
    let members = id_of((live.members(u32::MAX)?, tag));
    Some(id_of((
        members,
        MADE.get_or_add(members)?.fetch_add(1, Relaxed),
    )))
}

/// Call it before MPI frees the handle, because another thread may get it at once.
pub fn forget(call: &Call, abi: &Abi) -> Option<Arc<Communicator>> {
    let handle = (call.handle_in(abi, Arg::Old)).or_else(|| call.handle_in(abi, Arg::OldFile));
    let handle = handle.filter(|handle| ![abi.world, abi.own].contains(handle))?;
    // SAFETY: a program must not use a handle that it is freeing.
    unsafe { KNOWN.take(handle) }
}

pub fn free(call: &mut Call, abi: &Abi) {
    call.begin(communicators::labels(forget(call, abi).as_ref(), -1, -1));
    call.forward();
    call.end([]);
}

/// A communicator that MPI has just made, and that can thus be asked about.
struct Live<'a> {
    abi: &'a Abi,
    handle: u64,
}

impl Live<'_> {
    /// For a function that takes the communicator and gives one value.
    fn ask(&self, name: &CStr) -> Option<u64> {
        // SAFETY: the communicator is valid.
        unsafe { self.abi.ask(name, &[self.handle]) }
    }

    fn number(&self, name: &CStr) -> Option<u32> {
        self.ask(name).map(|answer| answer as u32)
    }

    fn is_inter(&self) -> bool {
        self.number(c"PMPI_Comm_test_inter")
            .is_some_and(|flag| flag != 0)
    }

    fn shape(&self) -> Option<Shape> {
        let mut shape = Shape {
            rank: self.number(c"PMPI_Comm_rank")?,
            size: self.number(c"PMPI_Comm_size")?,
            ..Shape::default()
        };
        if !self.is_inter() {
            (shape.sources, shape.destinations) = self.neighbours(shape.rank).unwrap_or((0, 0));
            return Some(shape);
        }
        let remote_size = self.number(c"PMPI_Comm_remote_size")?;
        shape.remote_size = Some(remote_size);
        let first = |group| self.world_ranks(group, 1);
        match first(c"PMPI_Comm_group").zip(first(c"PMPI_Comm_remote_group")) {
            Some((local, remote)) if remote < local => shape.first_local = remote_size,
            _ => shape.first_peer = shape.size,
        }
        Some(shape)
    }

    fn neighbours(&self, rank: u32) -> Option<(u32, u32)> {
        let topology = self.number(c"PMPI_Topo_test")? as i32;
        let mut counts = [0_u32; 3];
        let [sources, destinations, weighted] =
            counts.each_mut().map(|count| &raw mut *count as u64);
        let both = match topology {
            ..=0 => return None,
            DISTRIBUTED_GRAPH => {
                let arguments = [self.handle, sources, destinations, weighted];
                // SAFETY: the communicator has this topology, and the rest point to integers.
                unsafe {
                    self.abi
                        .call(c"PMPI_Dist_graph_neighbors_count", &arguments)?
                };
                return Some((counts[0], counts[1]));
            }
            _ if topology == self.abi.cartesian => 2 * self.number(c"PMPI_Cartdim_get")?,
            // SAFETY: a graph is the only other topology.
            _ => unsafe {
                self.abi
                    .ask(c"PMPI_Graph_neighbors_count", &[self.handle, rank.into()])?
                    as u32
            },
        };
        Some((both, both))
    }

    /// The first `most` members of each group, the same from either side.
    fn members(&self, most: u32) -> Option<Vec<Vec<i32>>> {
        let mut groups = vec![self.world_ranks(c"PMPI_Comm_group", most)?];
        if self.is_inter() {
            groups.push(self.world_ranks(c"PMPI_Comm_remote_group", most)?);
        }
        groups.sort();
        Some(groups)
    }

    /// `None` if one of them belongs to another job.
    fn world_ranks(&self, get_group: &CStr, most: u32) -> Option<Vec<i32>> {
        let abi = self.abi;
        HAS_WORLD.load(Relaxed).then_some(())?;
        let world = Self {
            abi,
            handle: abi.world,
        }
        .ask(c"PMPI_Comm_group")?;
        let group = self.ask(get_group)?;
        // SAFETY: the groups are ours until they are freed, and both arrays have `count` integers.
        unsafe {
            let count = abi.ask(c"PMPI_Group_size", &[group])?.min(most.into());
            let own: Vec<i32> = (0..count as i32).collect();
            let mut ranks = vec![-1; own.len()];
            let arguments = [
                group,
                count,
                own.as_ptr() as u64,
                world,
                ranks.as_mut_ptr() as u64,
            ];
            abi.call(c"PMPI_Group_translate_ranks", &arguments);
            for mut group in [group, world] {
                abi.call(c"PMPI_Group_free", &[(&raw mut group) as u64]);
            }
            ranks.iter().all(|&rank| rank >= 0).then_some(ranks)
        }
    }
}
