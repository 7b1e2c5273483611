//! Rare facts that change what other records mean.
//!
//! They go through one ring that all threads share, and take effect at their tick: after every
//! earlier record of any thread, and before every later one.

use serde::{Deserialize, Serialize};

use super::{Api, Collective, Frame, Function, Kernel, Site, Work};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Definition {
    Process(Process),
    Rank {
        rank: u32,
        ranks: Option<u32>,
    },
    Route(String),
    /// The path of a ROCm library that the process loaded.
    Library(String),
    Agents(Vec<Agent>),
    Functions(Api, Vec<Function>),
    Gauge(u32, Gauge),
    Symbol(u32, String),
    KernelHandle(u64, Kernel),
    StreamCreated {
        handle: u64,
        agent: u32,
    },
    StreamDestroyed(u64),
    StreamNamed(u64, String),
    AgentNamed(u32, String),
    /// Memory of a GPU, or pinned memory of a CPU.
    Allocated {
        address: u64,
        bytes: u64,
        agent: u32,
    },
    Freed(u64),
    /// A `hipGraphExec_t` is new, or has new contents. `GraphNodes` follow if those are known.
    GraphSet {
        handle: u64,
        is_new: bool,
    },
    GraphNodes(u64, Vec<GraphNode>),
    GraphDestroyed(u64),
    /// The whole process stops or resumes recording.
    Paused(bool),
    Frame(u32, Frame),
    /// With the thread's id.
    ThreadNamed(u32, String),
    Site(u32, Site),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub command: String,
    pub host: String,
    pub sources: String,
    /// Whether allocations are drawn as counters. They are always followed, to place copies.
    pub shows_memory: bool,
    /// `CLOCK_REALTIME` less `CLOCK_BOOTTIME`.
    pub realtime_offset_ns: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub number: u32,
    pub title: String,
    /// The CPU agent that a GPU is attached to; `None` for a CPU.
    pub near_cpu: Option<u32>,
    pub visible: bool,
}

/// A counter that a source samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    /// `None` puts it under the process.
    pub agent: Option<u32>,
    pub name: String,
    pub unit: String,
    /// What the UI shows as the track's help, or nothing.
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphNode {
    pub work: Work,
    pub collective: Option<Collective>,
}

impl Definition {
    pub fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("every definition has a MessagePack form")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        rmp_serde::from_slice(bytes).ok()
    }
}
