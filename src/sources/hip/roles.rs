//! The HIP functions that mean more to a trace than a slice, and which argument means what.
//!
//! Arguments go by position, which unlike their names is part of HIP's ABI.

use super::{
    call::Call,
    graphs, handles,
    launches::{
        self, DEVICE_TO_DEVICE, DEVICE_TO_HOST, EITHER_WAY, HOST_TO_DEVICE, Intent, copy, fill,
        kernel, kernel_in_blocks, on_its_stream, product,
    },
};
use crate::record::Launch;

#[derive(Clone, Copy)]
pub enum Role {
    Launch(fn(&Call) -> Option<Intent>),
    Before(fn(&Call)),
    After(fn(&Call)),
    Around(fn(&Call), fn(&Call)),
    /// As `Before`, but only while some stream is being captured.
    Captured(fn(&Call)),
}

impl Role {
    /// Whether the call tells something that the trace will need after a pause.
    #[inline(always)]
    pub fn matters_in_a_pause(self) -> bool {
        !matches!(self, Self::Launch(_) | Self::Captured(_)) || graphs::any_capture()
    }
}

pub fn of(function: &str) -> Option<Role> {
    launch(function)
        .map(Role::Launch)
        .or_else(|| observer(function))
        .or_else(|| graph_observer(function))
}

macro_rules! work {
    (|$call:ident| $work:expr) => {
        |$call| on_its_stream($call, $work)
    };
}

fn launch(function: &str) -> Option<fn(&Call) -> Option<Intent>> {
    Some(match function.strip_suffix("Async").unwrap_or(function) {
        "hipLaunchKernel" | "hipExtLaunchKernel" | "hipLaunchCooperativeKernel" => {
            work!(|c| kernel_in_blocks(c[0], c.dim3(1), c.dim3(4), c[8]))
        }
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => {
            work!(|c| kernel_in_blocks(c[0], c.dim3(1), c.dim3(4), c[7]))
        }
        "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => {
            work!(|c| kernel(c[0], c.dim3(1), c.dim3(4), c[7]))
        }
        "hipLaunchByPtr" => launches::as_configured,
        "hipLaunchKernelExC" | "hipDrvLaunchKernelEx" => launches::with_configuration,
        "hipGraphLaunch" => launches::graph,
        "hipExtLaunchMultiKernelMultiDevice"
        | "hipLaunchCooperativeKernelMultiDevice"
        | "hipModuleLaunchCooperativeKernelMultiDevice" => {
            |c| launches::several(c, Launch::ANYWHERE)
        }
        "hipMemcpyBatch" | "hipMemcpy3DBatch" => |c| launches::several(c, Launch::BATCH),

        "hipMemcpy" | "hipMemcpyWithStream" => work!(|c| copy(c[0], c[1], Some(c[2]), c[3])),
        "hipMemcpyHtoD" => work!(|c| copy(c[0], c[1], Some(c[2]), HOST_TO_DEVICE)),
        "hipMemcpyDtoH" => work!(|c| copy(c[0], c[1], Some(c[2]), DEVICE_TO_HOST)),
        "hipMemcpyDtoD" => work!(|c| copy(c[0], c[1], Some(c[2]), DEVICE_TO_DEVICE)),
        "hipMemcpyPeer" => work!(|c| launches::peer_copy(c)),
        "hipMemcpyToSymbol" => work!(|c| copy(0, c[1], Some(c[2]), c[4])),
        "hipMemcpyFromSymbol" => work!(|c| copy(c[0], 0, Some(c[2]), c[4])),
        "hipMemcpy2D" => work!(|c| copy(c[0], c[2], product([c[4], c[5]]), c[6])),
        "hipMemcpy2DToArray" => work!(|c| copy(0, c[3], product([c[5], c[6]]), c[7])),
        "hipMemcpy2DFromArray" => work!(|c| copy(c[0], 0, product([c[5], c[6]]), c[7])),
        "hipMemcpy2DArrayToArray" => work!(|c| copy(0, 0, product([c[6], c[7]]), EITHER_WAY)),
        "hipMemcpyToArray" => work!(|c| copy(0, c[3], Some(c[4]), c[5])),
        "hipMemcpyFromArray" => work!(|c| copy(c[0], 0, Some(c[4]), c[5])),
        "hipMemcpyHtoA" => work!(|c| copy(0, c[2], Some(c[3]), HOST_TO_DEVICE)),
        "hipMemcpyDtoA" => work!(|c| copy(0, c[2], Some(c[3]), DEVICE_TO_DEVICE)),
        "hipMemcpyAtoH" => work!(|c| copy(c[0], 0, Some(c[3]), DEVICE_TO_HOST)),
        "hipMemcpyAtoD" => work!(|c| copy(c[0], 0, Some(c[3]), DEVICE_TO_DEVICE)),
        "hipMemcpyAtoA" => work!(|c| copy(0, 0, Some(c[4]), DEVICE_TO_DEVICE)),
        "hipMemcpy3D" => work!(|c| launches::copy_3d(c, 0)),
        "hipMemcpyParam2D" | "hipDrvMemcpy2DUnaligned" | "hipDrvMemcpy3D" | "hipMemcpy3DPeer" => {
            work!(|c| launches::unknown_copy())
        }

        "hipMemset" | "hipMemsetD8" => work!(|c| fill(c[0], Some(c[2]))),
        "hipMemsetD16" => work!(|c| fill(c[0], product([c[2], 2]))),
        "hipMemsetD32" => work!(|c| fill(c[0], product([c[2], 4]))),
        "hipMemset2D" | "hipMemsetD2D8" => work!(|c| fill(c[0], product([c[3], c[4]]))),
        "hipMemsetD2D16" | "hipMemsetD2D32" => work!(|c| fill(c[0], None)),
        "hipMemset3D" => work!(|c| fill(c[0], product([c[2], c[3], c[4]]))),
        _ => return None,
    })
}

fn observer(function: &str) -> Option<Role> {
    Some(match function {
        "hipSetDevice" => Role::Before(handles::device_set),
        "hipConfigureCall" => Role::Before(launches::configure),
        "hipStreamCreate"
        | "hipStreamCreateWithFlags"
        | "hipStreamCreateWithPriority"
        | "hipExtStreamCreateWithCUMask" => Role::After(handles::stream_created),
        "hipStreamDestroy" => Role::Before(|call| {
            graphs::destroying_stream(call);
            handles::destroying_stream(call);
        }),
        "hipHostRegister" => Role::After(handles::memory_registered),
        "hipHostUnregister" => Role::Before(handles::unregistering_memory),
        "hipModuleLoad"
        | "hipModuleLoadData"
        | "hipModuleLoadDataEx"
        | "hipModuleLoadFatBinary" => Role::Around(handles::loading_module, handles::module_loaded),
        "hipModuleUnload" => Role::Before(handles::unloading_module),
        "hipModuleGetFunction" => Role::After(handles::function_found),
        "hipGetFuncBySymbol" => Role::After(handles::function_found_by_symbol),
        _ => return None,
    })
}

fn graph_observer(function: &str) -> Option<Role> {
    let changes_nodes = function.contains("SetParams") || function.ends_with("NodeSetEnabled");
    Some(match function {
        "hipStreamBeginCapture" => Role::Before(|c| graphs::begin_capture(c, None)),
        "hipStreamBeginCaptureToGraph" => Role::Before(|c| graphs::begin_capture(c, Some(c[1]))),
        "hipStreamEndCapture" => Role::After(graphs::capture_ended),
        "hipEventRecord" | "hipEventRecordWithFlags" => Role::Captured(graphs::recording_event),
        "hipStreamWaitEvent" => Role::Captured(graphs::waiting_for_event),
        "hipGraphCreate" => Role::After(graphs::created),
        "hipGraphClone" => Role::After(graphs::cloned),
        "hipGraphDestroy" => Role::Before(graphs::destroying),
        "hipGraphAddKernelNode" => Role::After(|c| graphs::node_added(c, graphs::kernel_node(c))),
        "hipGraphAddMemsetNode" => Role::After(|c| graphs::node_added(c, graphs::fill_node(c))),
        "hipGraphAddMemcpyNode" => Role::After(|c| graphs::node_added(c, launches::copy_3d(c, 4))),
        "hipGraphAddMemcpyNode1D" => {
            Role::After(|c| graphs::node_added(c, copy(c[4], c[5], Some(c[6]), c[7])))
        }
        "hipGraphAddMemcpyNodeToSymbol" => {
            Role::After(|c| graphs::node_added(c, copy(0, c[5], Some(c[6]), c[8])))
        }
        "hipGraphAddMemcpyNodeFromSymbol" => {
            Role::After(|c| graphs::node_added(c, copy(c[4], 0, Some(c[6]), c[8])))
        }
        "hipGraphAddChildGraphNode"
        | "hipGraphAddNode"
        | "hipDrvGraphAddMemcpyNode"
        | "hipDrvGraphAddMemsetNode" => Role::Before(|c| graphs::forget(c[1])),
        "hipGraphInstantiate"
        | "hipGraphInstantiateWithFlags"
        | "hipGraphInstantiateWithParams" => Role::After(graphs::instantiated),
        "hipGraphExecUpdate" => Role::After(graphs::updated),
        "hipGraphExecDestroy" => Role::Before(graphs::destroying_executable),
        _ if changes_nodes
            && (function.contains("GraphExec") || !function.contains("SetParams")) =>
        {
            Role::Before(graphs::changing_executable)
        }
        _ if changes_nodes || function == "hipGraphDestroyNode" => {
            Role::Before(graphs::changing_node)
        }
        _ => return None,
    })
}
