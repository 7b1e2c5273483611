//! Python's strings as C's. One ends at its first NUL, and a lone surrogate is replaced.

use std::{
    ffi::{CString, c_char},
    ptr,
};

use pyo3::{ffi, prelude::*, types::PyString};

pub fn owned(text: &Bound<PyString>) -> CString {
    let text = text.to_string_lossy();
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// Lends the text to `read`, usually without a copy.
#[inline]
pub fn lend<T>(text: &Bound<PyString>, read: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: it is a string, which keeps this NUL-terminated form as long as it lives.
    let utf8 = unsafe { ffi::PyUnicode_AsUTF8AndSize(text.as_ptr(), ptr::null_mut()) };
    if utf8.is_null() {
        drop(PyErr::take(text.py()));
        return read(owned(text).as_ptr());
    }
    read(utf8)
}
