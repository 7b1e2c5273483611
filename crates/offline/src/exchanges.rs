//! Matches the two sides of each message, and the members of each collective, across processes.
//!
//! MPI's are its calls. RCCL's are its kernels, since its calls only queue work.

use crate::{Recent, Sorted, Sorter};
use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rocsys_reader::{Slice, Value};

/// The flows that `merge` adds have these top 24 bits. They lead from a begin to an instant.
pub const MERGED_FLOWS: u64 = 0x6d_7267 << 40;

pub fn is_merged_flow(id: u64) -> bool {
    id >> 40 == MERGED_FLOWS >> 40
}

/// Equal in all members of one exchange.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct Key {
    comm: u64,
    seq: u64,
    /// MPI's tag, or the replay of a graph.
    tag: u64,
    /// The sender and the receiver, or `COLLECTIVE`.
    route: [u32; 2],
}

const COLLECTIVE: [u32; 2] = [u32::MAX; 2];
const GIVES: u16 = 1;
const WAITS: u16 = 2;
/// A receive whose call returns before the message is there.
const POSTS: u16 = 4;

#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Member {
    key: Key,
    pub process: u32,
    role: u16,
    is_mpi: u16,
    ranks: u64,
    pub start: u64,
    pub end: u64,
    /// The positions of its begin and its end.
    pub positions: [u64; 2],
}

impl Member {
    /// Whether the members that wait cannot end before this one starts.
    pub fn gives(&self) -> bool {
        self.role & GIVES != 0
    }

    pub fn waits(&self) -> bool {
        self.role & WAITS != 0
    }

    /// Whether a flow leads to it.
    pub fn receives(&self) -> bool {
        self.role & (WAITS | POSTS) != 0
    }
}

/// Who gives and who waits in a collective. Where that is not sure, neither.
fn collective_role(function: &str, is_root: Option<bool>) -> u16 {
    let name = function
        .trim_start_matches("MPI_")
        .trim_start_matches("nccl")
        .to_ascii_lowercase();
    match (name.as_str(), is_root) {
        (
            "allreduce"
            | "allgather"
            | "alltoall"
            | "barrier"
            | "reducescatter"
            | "reduce_scatter_block",
            _,
        ) => GIVES | WAITS,
        ("bcast" | "broadcast" | "scatter", Some(true)) | ("reduce" | "gather", Some(false)) => {
            GIVES
        }
        ("bcast" | "broadcast" | "scatter", Some(false)) | ("reduce" | "gather", Some(true)) => {
            WAITS
        }
        _ => 0,
    }
}

#[derive(Default)]
pub struct Collector {
    members: Sorter<Member>,
    /// An RCCL kernel names no rank, peer or root, so they come from its call: by process,
    /// communicator, number and whether it sends or receives. `None` where several calls fit.
    calls: Recent<(usize, u64, u64, u8), Option<Place>>,
}

#[derive(Clone, Copy)]
struct Place {
    rank: u32,
    /// The peer or the root.
    other: Option<u32>,
}

impl Collector {
    #[inline]
    pub fn add(&mut self, slice: Slice) -> Result<()> {
        let is_relevant = matches!(slice.category(), "mpi" | "rccl_api" | "kernel_dispatch");
        match is_relevant.then(|| self.member(slice)).flatten() {
            Some(member) => self.members.push(member),
            None => Ok(()),
        }
    }

    fn member(&mut self, slice: Slice) -> Option<Member> {
        let (comm, seq, end) = (slice.number("comm")?, slice.number("seq")?, slice.end?);
        let (process, is_mpi) = (slice.track().process, slice.category() == "mpi");
        let function = slice
            .arg("collective")
            .and_then(Value::into_text)
            .unwrap_or(slice.name());
        let (sends, receives) = (function.ends_with("end"), function.ends_with("ecv"));
        let call = (process, comm, seq, u8::from(sends) + 2 * u8::from(receives));
        let other = slice
            .number("peer")
            .or_else(|| slice.number("root"))
            .map(|other| other as u32);
        let mut place = slice.number("rank").map(|rank| Place {
            rank: rank as u32,
            other,
        });
        if slice.number("result").is_some_and(|result| result != 0) {
            return None;
        } else if slice.category() == "rccl_api" {
            let is_first = self.calls.get(&call).is_none();
            self.calls.insert(call, place.filter(|_| is_first));
            return None;
        } else if !is_mpi {
            place = self.calls.get(&call).copied().flatten();
        }
        let (route, role) = if sends {
            ([place?.rank, place?.other?], GIVES)
        } else if receives {
            let blocks = matches!(function, "MPI_Recv" | "ncclRecv");
            (
                [place?.other?, place?.rank],
                if blocks { WAITS } else { POSTS },
            )
        } else if slice.arg("peer").is_some() {
            return None;
        } else if slice.number("bytes") == Some(0) && function != "MPI_Barrier" {
            // With nothing to move, it may return at once.
            (COLLECTIVE, 0)
        } else {
            let is_root = place.and_then(|place| Some(place.other? == place.rank));
            (COLLECTIVE, collective_role(function, is_root))
        };
        let tag = slice
            .number(if is_mpi { "tag" } else { "replay" })
            .unwrap_or(u64::MAX);
        Some(Member {
            key: Key {
                comm,
                seq,
                tag,
                route,
            },
            process: process as u32,
            role,
            is_mpi: is_mpi.into(),
            ranks: if route == COLLECTIVE {
                slice.number("ranks")?
            } else {
                2
            },
            start: slice.start(),
            end: slice.start() + slice.duration()?,
            positions: [slice.begin.position(), end.position()],
        })
    }

    pub fn finish(self) -> Exchanges {
        Exchanges(self.members.finish())
    }
}

pub struct Exchanges(Sorted<Member>);

/// No communicator is larger.
const MOST_MEMBERS: usize = 1 << 20;

impl Exchanges {
    /// Visits each exchange of which the trace has two members or more. Where more claim to be in
    /// one than it has room for, as with the traces of two runs, none is believed.
    pub fn for_each(&self, mut visit: impl FnMut(&[Member]) -> Result<()>) -> Result<()> {
        let mut flush = |group: &mut Vec<Member>| {
            let fits = |member: &Member| {
                group.len() as u64 <= member.ranks && member.is_mpi == group[0].is_mpi
            };
            let is_sound = (2..MOST_MEMBERS).contains(&group.len()) && group.iter().all(fits);
            let result = if is_sound { visit(group) } else { Ok(()) };
            group.clear();
            result
        };
        let mut group: Vec<Member> = Vec::new();
        for member in self.0.iter() {
            let member = member?;
            if group.first().is_some_and(|first| first.key != member.key) {
                flush(&mut group)?;
            }
            if group.len() < MOST_MEMBERS {
                group.push(member);
            }
        }
        flush(&mut group)
    }
}
