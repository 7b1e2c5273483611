//! The contents of graphs, learnt from the calls that capture or build them.
//!
//! Asking HIP would overwrite the thread's last error. A graph that is changed in a way not
//! followed here is forgotten: its replays then lack sizes rather than show wrong ones.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use zerocopy::FromBytes;

use super::{call::Call, handles, launches};
use crate::{
    record::{
        Collective, CopyWork, Definition, GraphNode, KernelWork, LEGACY_STREAM, NULL_STREAM,
        PER_THREAD_STREAM, Side, Work,
    },
    session::{self, Recorder},
};

const NODES_PER_DEFINITION: usize = 256;

/// Each node with its branch. Nodes of one branch run in their order.
type Nodes = Vec<(u64, GraphNode)>;

/// A stream's handle, with the thread's id for a per-thread stream.
type StreamKey = (u64, u32);

struct Graphs {
    /// For each stream that is being captured, the one on which the capture began.
    origins: BTreeMap<StreamKey, StreamKey>,
    /// By origin. `None` once a capture has work that is not understood.
    captures: BTreeMap<StreamKey, Option<Nodes>>,
    /// The origin of each event that was recorded in a capture.
    events: BTreeMap<u64, StreamKey>,
    graphs: BTreeMap<u64, Nodes>,
    /// For a graph that is built by hand: its last node's handle.
    last_nodes: BTreeMap<u64, u64>,
}

static GRAPHS: Mutex<Graphs> = Mutex::new(Graphs {
    origins: BTreeMap::new(),
    captures: BTreeMap::new(),
    events: BTreeMap::new(),
    graphs: BTreeMap::new(),
    last_nodes: BTreeMap::new(),
});
static ANY_CAPTURE: AtomicBool = AtomicBool::new(false);

fn lock() -> MutexGuard<'static, Graphs> {
    GRAPHS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(stream: u64) -> StreamKey {
    let tid = if stream == PER_THREAD_STREAM {
        Recorder::current().tid()
    } else {
        0
    };
    (stream, tid)
}

#[inline(always)]
pub fn any_capture() -> bool {
    ANY_CAPTURE.load(Relaxed)
}

/// `onto` is a graph that the capture adds to.
pub fn begin_capture(call: &Call, onto: Option<u64>) {
    let (mut graphs, origin) = (lock(), key(call.stream()));
    // HIP refuses both.
    if [NULL_STREAM, LEGACY_STREAM].contains(&call.stream()) || graphs.origins.contains_key(&origin)
    {
        return;
    }
    let nodes = onto.map_or(Some(Vec::new()), |graph| graphs.graphs.remove(&graph));
    graphs.origins.insert(origin, origin);
    graphs.captures.insert(origin, nodes);
    ANY_CAPTURE.store(true, Relaxed);
}

/// Adds work to its stream's capture, if there is one. `None` is work that is not understood.
pub fn capture(stream: u64, work: Option<Work>, collective: Option<Collective>) -> bool {
    let mut graphs = lock();
    let Some(origin) = graphs.origins.get(&key(stream)).copied() else {
        return false;
    };
    match (graphs.captures.get_mut(&origin), work) {
        (Some(Some(nodes)), Some(work)) => nodes.push((stream, GraphNode { work, collective })),
        (Some(nodes), _) => *nodes = None,
        (None, _) => {}
    }
    true
}

pub fn recording_event(call: &Call) {
    let mut graphs = lock();
    match graphs.origins.get(&key(call.stream())).copied() {
        Some(origin) => graphs.events.insert(call[0], origin),
        None => graphs.events.remove(&call[0]),
    };
}

/// A stream that waits for a captured event joins the capture.
pub fn waiting_for_event(call: &Call) {
    let mut graphs = lock();
    if let Some(origin) = graphs.events.get(&call[1]).copied() {
        graphs.origins.insert(key(call.stream()), origin);
    }
}

fn end_capture(graphs: &mut Graphs, origin: StreamKey) -> Option<Nodes> {
    let nodes = graphs.captures.remove(&origin)?;
    graphs.origins.retain(|_, other| *other != origin);
    graphs.events.retain(|_, other| *other != origin);
    ANY_CAPTURE.store(!graphs.captures.is_empty(), Relaxed);
    nodes
}

pub fn capture_ended(call: &Call) {
    let mut graphs = lock();
    let nodes = end_capture(&mut graphs, key(call.stream()));
    // SAFETY: HIP returns the graph there.
    if let Some((graph, nodes)) = unsafe { call.pointee(1) }
        .zip(nodes)
        .filter(|&(graph, _)| graph != 0)
    {
        graphs.graphs.insert(graph, nodes);
    }
}

pub fn destroying_stream(call: &Call) {
    let (mut graphs, stream) = (lock(), key(call.stream()));
    end_capture(&mut graphs, stream);
    graphs.origins.remove(&stream);
}

pub fn created(call: &Call) {
    if let Some(graph) = call.created() {
        lock().graphs.insert(graph, Vec::new());
    }
}

pub fn cloned(call: &Call) {
    let mut graphs = lock();
    if let Some((clone, nodes)) = call.created().zip(graphs.graphs.get(&call[1]).cloned()) {
        graphs.graphs.insert(clone, nodes);
    }
}

pub fn forget(graph: u64) {
    let mut graphs = lock();
    graphs.graphs.remove(&graph);
    graphs.last_nodes.remove(&graph);
}

pub fn destroying(call: &Call) {
    forget(call[0]);
}

/// A node does not say which graph it is in.
pub fn changing_node(_: &Call) {
    lock().graphs.clear();
}

#[derive(FromBytes)]
#[repr(C)]
struct KernelNodeParams {
    workgroup: [u32; 3],
    extra: u64,
    function: u64,
    blocks: [u32; 3],
    arguments: u64,
    dynamic_lds: u32,
}

pub fn kernel_node(call: &Call) -> Option<Work> {
    // SAFETY: HIP reads the parameters too.
    let node: KernelNodeParams = unsafe { call.pointee(4) }?;
    handles::introduce_kernel(node.function);
    launches::kernel_in_blocks(
        node.function,
        node.blocks,
        node.workgroup,
        node.dynamic_lds.into(),
    )
}

#[derive(FromBytes)]
#[repr(C)]
struct MemsetParams {
    address: u64,
    element_bytes: u32,
    height: u64,
    pitch: u64,
    value: u32,
    width: u64,
}

pub fn fill_node(call: &Call) -> Option<Work> {
    // SAFETY: HIP reads the parameters too.
    let node: MemsetParams = unsafe { call.pointee(4) }?;
    launches::fill(
        node.address,
        launches::product([node.width, node.height, node.element_bytes.into()]),
    )
}

/// One of the `hipGraphAdd…Node` functions has returned.
pub fn node_added(call: &Call, work: Option<Work>) {
    let Some((node, work)) = call.created().zip(work) else {
        return;
    };
    // SAFETY: HIP reads as many dependencies as the call counts.
    let first_dependency = (call[3] > 0).then(|| unsafe { call.pointee(2) }).flatten();
    let graphs = &mut *lock();
    if let Some(nodes) = graphs.graphs.get_mut(&call[1]) {
        let follows_last = graphs.last_nodes.insert(call[1], node) == first_dependency;
        let branch = nodes
            .last()
            .filter(|_| follows_last)
            .map_or(node, |(branch, _)| *branch);
        nodes.push((
            branch,
            GraphNode {
                work,
                collective: None,
            },
        ));
    }
}

pub fn instantiated(call: &Call) {
    if let Some(handle) = call.created() {
        define(handle, true, Some(call[1]));
    }
}

pub fn updated(call: &Call) {
    // SAFETY: HIP returns a `hipGraphExecUpdateResult` there.
    if unsafe { call.pointee(3) } == Some(0_u32) {
        define(call[0], false, Some(call[1]));
    }
}

pub fn changing_executable(call: &Call) {
    define(call[0], false, None);
}

pub fn destroying_executable(call: &Call) {
    session::define(&Definition::GraphDestroyed(call[0]));
}

fn define(handle: u64, is_new: bool, graph: Option<u64>) {
    let nodes = graph.and_then(|graph| {
        lock()
            .graphs
            .get(&graph)
            .map(|nodes| distinguishable(nodes))
    });
    session::define(&Definition::GraphSet { handle, is_new });
    for nodes in nodes.unwrap_or_default().chunks(NODES_PER_DEFINITION) {
        session::define(&Definition::GraphNodes(handle, nodes.to_vec()));
    }
}

/// A record tells only which kernel ran, or that it was a copy or a fill. Where such look-alikes
/// differ and are on several branches, their order is open, and so they lose their details.
fn distinguishable(nodes: &[(u64, GraphNode)]) -> Vec<GraphNode> {
    let bare = |node: &GraphNode| match node.work {
        Work::Kernel(KernelWork { handle, .. }) => (
            (handle, false),
            Work::Kernel(KernelWork {
                handle,
                ..Default::default()
            }),
        ),
        Work::Copy(CopyWork { source, .. }) => {
            let is_fill = source.claim == Side::NOTHING;
            (
                (0, is_fill),
                if is_fill {
                    launches::fill(0, None)
                } else {
                    launches::unknown_copy()
                }
                .unwrap_or(node.work),
            )
        }
    };
    let mut kinds = HashMap::new();
    for (branch, node) in nodes {
        let (first_branch, first, branches, differ) = kinds
            .entry(bare(node).0)
            .or_insert((branch, node, false, false));
        *branches |= *first_branch != branch;
        *differ |= *first != node;
    }
    let certain = |(_, node): &(u64, GraphNode)| match (bare(node), &kinds) {
        ((kind, work), kinds) if matches!(kinds[&kind], (_, _, true, true)) => GraphNode {
            work,
            collective: None,
        },
        _ => node.clone(),
    };
    nodes
        .iter()
        .filter(|(_, node)| launches::is_wanted(node.work))
        .map(certain)
        .collect()
}
