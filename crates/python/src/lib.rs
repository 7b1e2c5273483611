//! `rocsys_perfetto._native`: the C interface at a fraction of what `ctypes` costs a call.

mod c;
mod events;
mod text;
mod traces;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        events::{Counter, Range, flow, flow_end, mark, pop, push, range},
        traces::{is_recording, pause, resume, snapshot, start, stop},
    };
}
