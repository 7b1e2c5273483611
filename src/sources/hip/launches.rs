//! The GPU work that a call asks for.

use std::cell::Cell;

use rocsys_settings::Source;
use zerocopy::FromBytes;

use super::{call::Call, graphs, handles, per_thread};
use crate::{
    os::shielded,
    record::{
        CallTag, Collective, CopyLaunch, CopyWork, GraphLaunch, KernelLaunch, KernelWork, Launch,
        MAX_FLOWS, Side, Work,
    },
    session::{self, Recorder},
    sources::{
        agents, hsa, is_on, rccl,
        rocprofiler::{
            self,
            tickets::{Shape, Ticket},
        },
    },
};

/// HIP runs the branches of a graph on up to four queues, and a replay has a slice for each.
const GRAPH_FLOWS: u8 = 4;

pub struct Intent {
    stream: u64,
    what: What,
    /// The RCCL calls that the work serves.
    collective: Option<Collective>,
}

enum What {
    Work(Work),
    Graph(u64),
    /// Several pieces of work, with one of `Launch`'s targets.
    Several(u8),
}

/// What is left to record once a graph that is being captured has taken its share.
pub fn admit(intent: Intent) -> Option<Intent> {
    let work = match intent.what {
        What::Work(work) => Some(work),
        _ => None,
    };
    if let Some(Work::Kernel(kernel)) = work {
        handles::introduce_kernel(kernel.handle);
    }
    let stream = intent.stream;
    let collective = work.and_then(|work| rccl::served_by(&work, stream, handles::current_agent));
    let is_captured = graphs::any_capture()
        && shielded(|| graphs::capture(stream, work, collective)) == Some(true);
    let is_wanted = work.map_or(is_on(Source::Kernel) || is_on(Source::Copy), is_wanted);
    (is_wanted && !is_captured && session::is_recording()).then_some(Intent {
        collective,
        ..intent
    })
}

pub fn is_wanted(work: Work) -> bool {
    is_on(match work {
        Work::Kernel(_) => Source::Kernel,
        Work::Copy(_) => Source::Copy,
    })
}

impl Intent {
    fn new(stream: u64, what: What) -> Self {
        Self {
            stream,
            what,
            collective: None,
        }
    }

    pub fn is_graph(&self) -> bool {
        matches!(self.what, What::Graph(_))
    }

    pub fn flows(&self) -> u8 {
        match self.what {
            What::Work(_) => 1,
            What::Graph(_) => GRAPH_FLOWS,
            What::Several(_) => MAX_FLOWS,
        }
    }

    /// Runs the call so that the SDK's records of its work lead back to it.
    pub fn with_ticket<T>(&self, correlation: u64, call: impl FnOnce() -> T) -> T {
        let shape = match self.what {
            What::Work(Work::Kernel(_)) => Shape::Kernel,
            What::Work(Work::Copy(_)) => Shape::Copy,
            What::Graph(_) | What::Several(_) => Shape::Several,
        };
        Ticket::new(correlation, shape).during(|| handles::agent_of_stream(self.stream), call)
    }

    pub fn record(&self, recorder: &Recorder, tag: CallTag, correlation: u64) {
        let launch = Launch {
            correlation,
            stream: self.stream,
            agent: handles::current_agent(),
            function: tag.function.0,
            flows: tag.flows,
            target: Launch::STREAM,
        };
        match self.what {
            What::Work(Work::Kernel(work)) => recorder.write_body(&KernelLaunch { launch, work }),
            What::Work(Work::Copy(work)) => recorder.write_body(&CopyLaunch { launch, work }),
            What::Graph(graph) => recorder.write_body(&GraphLaunch { launch, graph }),
            What::Several(target) => recorder.write_body(&CopyLaunch {
                launch: Launch { target, ..launch },
                work: CopyWork::default(),
            }),
        }
        if let Some(collective) = &self.collective {
            recorder.write_body(collective);
        }
    }
}

pub fn on_its_stream(call: &Call, work: Option<Work>) -> Option<Intent> {
    Some(Intent::new(call.stream(), What::Work(work?)))
}

pub fn graph(call: &Call) -> Option<Intent> {
    Some(Intent::new(call.stream(), What::Graph(call[0])))
}

pub fn several(call: &Call, target: u8) -> Option<Intent> {
    Some(Intent::new(call.stream(), What::Several(target)))
}

/// A kernel whose grid is given in work-items.
pub fn kernel(handle: u64, grid: [u32; 3], workgroup: [u32; 3], dynamic_lds: u64) -> Option<Work> {
    Some(Work::Kernel(KernelWork {
        handle,
        grid,
        workgroup,
        dynamic_lds,
    }))
}

pub fn kernel_in_blocks(
    handle: u64,
    blocks: [u32; 3],
    workgroup: [u32; 3],
    dynamic_lds: u64,
) -> Option<Work> {
    let grid = [0, 1, 2].map(|axis| blocks[axis].saturating_mul(workgroup[axis]));
    kernel(handle, grid, workgroup, dynamic_lds)
}

/// `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG` both start like this.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Configuration {
    blocks: [u32; 3],
    workgroup: [u32; 3],
    dynamic_lds: u32,
    stream: u64,
}

impl Configuration {
    fn launch(self, handle: u64) -> Option<Intent> {
        let work = kernel_in_blocks(handle, self.blocks, self.workgroup, self.dynamic_lds.into())?;
        Some(Intent::new(
            per_thread::resolve(self.stream),
            What::Work(work),
        ))
    }
}

thread_local! {
    static CONFIGURED: Cell<Option<Configuration>> = const { Cell::new(None) };
}

/// `hipConfigureCall`, which prepares a `hipLaunchByPtr`.
pub fn configure(call: &Call) {
    let (blocks, workgroup, dynamic_lds) = (call.dim3(0), call.dim3(3), call[6] as u32);
    CONFIGURED.set(Some(Configuration {
        blocks,
        workgroup,
        dynamic_lds,
        stream: call.stream(),
    }));
}

pub fn as_configured(call: &Call) -> Option<Intent> {
    CONFIGURED.take()?.launch(call[0])
}

/// A launch that takes a configuration and then its kernel.
pub fn with_configuration(call: &Call) -> Option<Intent> {
    // SAFETY: HIP reads the configuration too.
    unsafe { call.pointee::<Configuration>(0) }?.launch(call[1])
}

pub const HOST_TO_DEVICE: u64 = 1;
pub const DEVICE_TO_HOST: u64 = 2;
pub const DEVICE_TO_DEVICE: u64 = 3;
/// The addresses decide.
pub const EITHER_WAY: u64 = 4;

/// A copy with a `hipMemcpyKind`. An array or a symbol has the address 0, and is on the device.
/// The size is `None` if only the runtime knows it.
pub fn copy(destination: u64, source: u64, bytes: Option<u64>, kind: u64) -> Option<Work> {
    let (from, to) = match kind {
        0 => (Side::HOST, Side::HOST),
        HOST_TO_DEVICE => (Side::HOST, Side::DEVICE),
        DEVICE_TO_HOST => (Side::DEVICE, Side::HOST),
        DEVICE_TO_DEVICE => (Side::DEVICE, Side::DEVICE),
        _ => (Side::UNKNOWN, Side::UNKNOWN),
    };
    let side = |address, claim| Side {
        address,
        claim: match claim {
            _ if address == 0 => Side::DEVICE,
            // Of a copy that a kernel does, the SDK does not tell the direction.
            Side::UNKNOWN if rocprofiler::is_taken() && hsa::is_from_the_system(address) => {
                Side::HOST
            }
            _ => claim,
        },
    };
    transfer(side(destination, to), side(source, from), bytes)
}

pub fn peer_copy(call: &Call) -> Option<Work> {
    let side = |field: usize| Side {
        address: call[field],
        claim: agents::of_hip_ordinal(call[field + 1] as u32)
            .map_or(Side::DEVICE, |agent| agent.number.into()),
    };
    transfer(side(0), side(2), Some(call[4]))
}

pub fn fill(address: u64, bytes: Option<u64>) -> Option<Work> {
    let nothing = Side {
        address: 0,
        claim: Side::NOTHING,
    };
    transfer(
        Side {
            address,
            claim: Side::DEVICE,
        },
        nothing,
        bytes,
    )
}

/// HIP does nothing for no bytes.
fn transfer(destination: Side, source: Side, bytes: Option<u64>) -> Option<Work> {
    (bytes != Some(0)).then(|| {
        Work::Copy(CopyWork {
            source,
            destination,
            bytes: bytes.unwrap_or(0),
        })
    })
}

pub fn product<const N: usize>(sizes: [u64; N]) -> Option<u64> {
    sizes.into_iter().try_fold(1, u64::checked_mul)
}

/// One end in a `hipMemcpy3DParms`.
#[derive(FromBytes)]
#[repr(C)]
struct End3D {
    array: u64,
    position: [u64; 3],
    address: u64,
    pitches: [u64; 3],
}

#[derive(FromBytes)]
#[repr(C)]
struct Copy3D {
    source: End3D,
    destination: End3D,
    extent: [u64; 3],
    kind: u32,
}

/// A copy whose `hipMemcpy3DParms` is that field.
pub fn copy_3d(call: &Call, field: usize) -> Option<Work> {
    // SAFETY: HIP reads the parameters too.
    let Copy3D {
        source,
        destination,
        extent,
        kind,
    } = unsafe { call.pointee(field) }?;
    // With an array, the width counts its elements.
    let bytes =
        product(extent).filter(|&bytes| bytes == 0 || source.array | destination.array == 0);
    copy(destination.address, source.address, bytes, kind.into())
}

/// A copy that only its record describes.
pub fn unknown_copy() -> Option<Work> {
    let unknown = Side {
        address: 0,
        claim: Side::UNKNOWN,
    };
    transfer(unknown, unknown, None)
}
