//! Starting, pausing and stopping a trace. What can take long lets other Python threads run.

use std::{
    ffi::{CStr, CString, c_int},
    ptr,
};

use pyo3::prelude::*;

use crate::c;

/// The code and the message.
type Outcome = (c_int, Vec<u8>);

fn outcome(py: Python, call: impl FnOnce() -> c_int + Send) -> Outcome {
    py.detach(|| {
        let code = call();
        // SAFETY: the message lasts until this thread's next call that returns a code.
        let message = unsafe { CStr::from_ptr(c::rocsys_perfetto_message()) };
        (code, message.to_bytes().to_vec())
    })
}

#[pyfunction]
pub fn start(py: Python, settings: Vec<Vec<u8>>) -> PyResult<Outcome> {
    let settings = settings.into_iter().map(CString::new);
    let settings = settings.collect::<Result<Vec<_>, _>>()?;
    Ok(outcome(py, || {
        let pointers = settings.iter().map(|setting| setting.as_ptr());
        let list: Vec<_> = pointers.chain([ptr::null()]).collect();
        // SAFETY: the list holds C strings, and ends with null.
        unsafe { c::rocsys_perfetto_start(list.as_ptr()) }
    }))
}

#[pyfunction]
pub fn stop(py: Python) -> Outcome {
    outcome(py, || c::rocsys_perfetto_stop())
}

#[pyfunction]
pub fn snapshot(py: Python) -> Outcome {
    outcome(py, || c::rocsys_perfetto_snapshot())
}

/// Pauses recording in the whole process. Pauses do not nest.
#[pyfunction]
pub fn pause() {
    c::rocsys_perfetto_pause();
}

/// Ends a pause.
#[pyfunction]
pub fn resume() {
    c::rocsys_perfetto_resume();
}

/// Whether an event of this thread would be recorded now.
#[pyfunction]
pub fn is_recording() -> bool {
    c::rocsys_perfetto_is_recording()
}
