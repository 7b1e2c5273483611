//! Which graph, replay and node a completion belongs to.
//!
//! The runtime reports every node of a replay under the id of its launch, and names no node. The
//! n-th report of a kernel is taken for the n-th node that runs it.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::jobs::{Job, Place};
use crate::{
    record::{Collective, Completion},
    timeline::canvas::Row,
};

/// What tells nodes apart in a completion.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Look {
    Kernel(u32),
    Copy,
    Fill,
}

impl From<&Job> for Look {
    fn from(job: &Job) -> Self {
        match job {
            Job::Kernel(kernel, _) => Self::Kernel(kernel.symbol),
            Job::Copy {
                source: Place::Nothing,
                ..
            } => Self::Fill,
            Job::Copy { .. } => Self::Copy,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub job: Job,
    pub collective: Option<Collective>,
}

/// The contents of a graph. A replay keeps its plan when the graph is updated or destroyed.
#[derive(Default, Serialize, Deserialize)]
struct Plan {
    nodes: Vec<Node>,
    by_look: FxHashMap<Look, Vec<u32>>,
    kernels: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Graph {
    number: u32,
    plan: u32,
}

/// The catalog's part.
#[derive(Default, Serialize, Deserialize)]
pub struct Graphs {
    by_handle: FxHashMap<u64, Graph>,
    plans: FxHashMap<u32, Plan>,
    last_number: u32,
    last_plan: u32,
}

impl Graphs {
    /// Gives the handle an empty plan, and a new number if it `is_new`.
    pub fn set(&mut self, handle: u64, is_new: bool) {
        let known = self.by_handle.get(&handle).filter(|_| !is_new);
        let number = known.map(|graph| graph.number).unwrap_or_else(|| {
            self.last_number += 1;
            self.last_number
        });
        self.last_plan = self.last_plan.wrapping_add(1);
        let plan = self.last_plan;
        self.by_handle.insert(handle, Graph { number, plan });
    }

    pub fn knows(&self, handle: u64) -> bool {
        self.by_handle.contains_key(&handle)
    }

    pub fn add_nodes(&mut self, handle: u64, nodes: Vec<Node>) {
        let Some(graph) = self.by_handle.get(&handle) else {
            return;
        };
        let plan = self.plans.entry(graph.plan).or_default();
        for node in nodes {
            let index = plan.nodes.len() as u32;
            plan.by_look
                .entry((&node.job).into())
                .or_default()
                .push(index);
            plan.kernels += u32::from(matches!(node.job, Job::Kernel(..)));
            plan.nodes.push(node);
        }
    }

    pub fn destroy(&mut self, handle: u64) {
        self.by_handle.remove(&handle);
    }

    /// Forgets what neither a graph nor a replay under way needs.
    pub(super) fn forget_unused<'a>(
        &mut self,
        histories: &mut Histories,
        replays: impl Iterator<Item = &'a Replay>,
    ) {
        let used = self
            .by_handle
            .values()
            .copied()
            .chain(replays.map(|replay| replay.graph));
        let (numbers, plans): (FxHashSet<_>, FxHashSet<_>) =
            used.map(|g| (g.number, g.plan)).unzip();
        self.plans.retain(|plan, _| plans.contains(plan));
        histories.0.retain(|number, _| numbers.contains(number));
    }
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    replays: u64,
    /// A plan, and the most kernels that one of its replays had.
    most_kernels: (u32, u32),
}

/// By graph number.
#[derive(Default, Serialize, Deserialize)]
pub struct Histories(FxHashMap<u32, History>);

#[derive(Serialize, Deserialize)]
pub struct Replay {
    graph: Graph,
    pub number: u64,
    seen: FxHashMap<Look, u32>,
    planned_nodes: u32,
    other_nodes: u32,
    kernels: u32,
    /// The lanes on which it has begun a slice.
    pub lanes: Vec<(Row, u16)>,
}

impl Replay {
    pub fn new(graphs: &Graphs, histories: &mut Histories, handle: u64) -> Option<Self> {
        let graph = *graphs.by_handle.get(&handle)?;
        let history = histories.0.entry(graph.number).or_default();
        history.replays += 1;
        Some(Self {
            graph,
            number: history.replays - 1,
            seen: FxHashMap::default(),
            planned_nodes: 0,
            other_nodes: 0,
            kernels: 0,
            lanes: Vec::new(),
        })
    }

    pub fn graph(&self) -> u32 {
        self.graph.number
    }

    /// The number of the node that completed, and the node if the plan has it.
    pub fn node<'a>(
        &mut self,
        graphs: &'a Graphs,
        completion: &Completion,
    ) -> (u32, Option<&'a Node>) {
        let look = Look::from(&Job::reported(completion));
        self.kernels += u32::from(matches!(look, Look::Kernel(_)));
        let plan = graphs.plans.get(&self.graph.plan);
        let planned = plan.and_then(|plan| {
            let seen = self.seen.entry(look).or_default();
            let index = *plan.by_look.get(&look)?.get(*seen as usize)?;
            *seen += 1;
            Some((index, plan.nodes.get(index as usize)))
        });
        self.planned_nodes += u32::from(planned.is_some());
        planned.unwrap_or_else(|| {
            self.other_nodes += 1;
            (
                plan.map_or(0, |plan| plan.nodes.len() as u32) + self.other_nodes - 1,
                None,
            )
        })
    }

    pub fn is_complete(&self, graphs: &Graphs) -> bool {
        let plan = graphs.plans.get(&self.graph.plan);
        plan.is_some_and(|plan| self.planned_nodes as usize == plan.nodes.len())
    }

    /// How many kernels it lacks, going by its plan or else by earlier replays.
    pub fn missing_kernels(&self, graphs: &Graphs, histories: &mut Histories) -> u32 {
        let (plan, most) = &mut histories
            .0
            .entry(self.graph.number)
            .or_default()
            .most_kernels;
        let before = if *plan == self.graph.plan { *most } else { 0 };
        (*plan, *most) = (self.graph.plan, before.max(self.kernels));
        let expected = graphs.plans.get(plan).map_or(*most, |plan| plan.kernels);
        expected.saturating_sub(self.kernels)
    }
}
