//! The fixed words of a trace. `docs/trace.md` says what they mean.

use super::{canvas::Row, sequence::Name};

macro_rules! words {
    ($(#[$doc:meta])* $group:ident { $($word:ident $(= $text:literal)?),* $(,)? }) => {
        $(#[$doc])*
        pub struct $group {
            $(pub $word: Name),*
        }

        impl Default for $group {
            fn default() -> Self {
                Self { $($word: [$($text,)? stringify!($word)][0].into()),* }
            }
        }
    };
}

words! {
    /// Those of function calls come with their library.
    Categories {
        kernel_dispatch, memory_copy, graph_replay, no_record, executing,
        marker_api, marker_gpu, tracer, trace_info, pc_sample,
    }
}

words! {
    /// The names of arguments.
    Keys {
        corr_id, agent, stream, queue, continued,
        symbol, grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z,
        lds, scratch, arch_vgpr, accum_vgpr, sgpr,
        bytes, src_agent, dst_agent, pinned,
        thread_trace, offset, source, stall,
        graph, replay, node, missing,
        collective, comm, seq, ranks, fused,
        version, command, host, pid, sources, piece, realtime_ns, rank, route, libraries,
        written, lost, no_record, end, end_lost,
    }
}

words! {
    /// The names of slices.
    Titles {
        host_to_device = "Host to device",
        device_to_host = "Device to host",
        device_to_device = "Device to device",
        host_to_host = "Host to host",
        fill = "Fill",
        migration = "Page migration",
        unknown_kernel = "Unnamed kernel",
        stall = "Stall",
        lost = "Lost",
        paused = "Paused",
        trace_start = "Trace start",
        trace_end = "Trace end",
    }
}

#[derive(Default)]
pub struct Words {
    pub categories: Categories,
    pub keys: Keys,
    pub titles: Titles,
}

impl Keys {
    /// The argument that holds a row's number.
    pub fn of_row(&self, row: Row) -> &Name {
        if row.is_queue {
            &self.queue
        } else {
            &self.stream
        }
    }
}
