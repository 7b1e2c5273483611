//! The program's own events.

use std::cell::RefCell;

use pyo3::{prelude::*, types::PyString};

use crate::{c, text};

thread_local! {
    /// What `begin` gave for each open range. A `Range` cannot hold it: recursion and threads
    /// enter one many times at once.
    static OPEN: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

/// Begins a range on this thread.
#[pyfunction(signature = (name, /))]
pub fn push(name: &Bound<PyString>) {
    // SAFETY: the name is a C string.
    let slice = text::lend(name, |name| unsafe { c::rocsys_perfetto_begin(name) });
    let _ = OPEN.try_with(|open| open.borrow_mut().push(slice));
}

/// Ends this thread's innermost range, if it has one.
#[pyfunction]
pub fn pop() {
    if let Ok(Some(slice)) = OPEN.try_with(|open| open.borrow_mut().pop()) {
        c::rocsys_perfetto_end(slice);
    }
}

/// What `range` returns.
#[pyclass(frozen, module = "rocsys_perfetto")]
pub struct Range {
    name: Py<PyString>,
}

#[pymethods]
impl Range {
    fn __enter__(&self, py: Python) {
        push(self.name.bind(py));
    }

    fn __exit__(&self, _kind: &Bound<PyAny>, _error: &Bound<PyAny>, _traceback: &Bound<PyAny>) {
        pop();
    }

    fn __call__<'py>(
        this: &Bound<'py, Self>,
        function: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let decorator = this.py().import("rocsys_perfetto._decorator")?;
        decorator.call_method1("within", (this, function))
    }
}

/// A slice on the thread, as a context manager or a decorator.
// A function, because calling a class costs a tuple.
#[pyfunction(signature = (name, /))]
pub fn range(name: Py<PyString>) -> Range {
    Range { name }
}

/// An instant on this thread.
#[pyfunction(signature = (name, /))]
pub fn mark(name: &Bound<PyString>) {
    // SAFETY: the name is a C string.
    text::lend(name, |name| unsafe { c::rocsys_perfetto_mark(name) });
}

/// A mark with an arrow to the next one that has this id, on any thread.
#[pyfunction(signature = (name, id, /))]
pub fn flow(name: &Bound<PyString>, id: u64) {
    // SAFETY: the name is a C string.
    text::lend(name, |name| unsafe { c::rocsys_perfetto_flow(name, id) });
}

/// The last mark of a flow, whose id is then free for another.
#[pyfunction(signature = (name, id, /))]
pub fn flow_end(name: &Bound<PyString>, id: u64) {
    // SAFETY: the name is a C string.
    text::lend(name, |name| unsafe {
        c::rocsys_perfetto_flow_end(name, id)
    });
}

/// A counter track under the process.
#[pyclass(frozen, module = "rocsys_perfetto")]
pub struct Counter(c::Counter);

#[pymethods]
impl Counter {
    #[new]
    #[pyo3(signature = (name, unit = None))]
    fn new(name: &Bound<PyString>, unit: Option<&Bound<PyString>>) -> Self {
        let unit = unit.map(text::owned).unwrap_or_default();
        Self(c::Counter::new(text::owned(name), unit))
    }

    #[pyo3(signature = (value, /))]
    fn set(&self, value: f64) {
        c::rocsys_perfetto_counter_set(&self.0, value);
    }
}
