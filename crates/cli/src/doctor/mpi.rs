//! Lists an MPI library's performance variables, in the process that `probe` starts.

// The tracer reads the fields that are not shown here.
#[allow(dead_code)]
#[path = "../../../../src/sources/mpi/variables.rs"]
mod variables;

use std::{ffi::c_void, ptr::NonNull};

/// How the names of the library's files start.
pub const STEMS: &[&str] = &[
    "libmpi",
    "libmpich",
    "libmpi_cray",
    "libmpi_gnu",
    "libmpi_amd",
];
const THREAD_SINGLE: i32 = 0;

/// A line for each variable. MPI itself is not initialised, so no daemon starts and no port opens.
pub fn list(library: NonNull<c_void>) -> Result<String, String> {
    // SAFETY: the handle is that of a loaded MPI library.
    let offered = unsafe {
        let symbol =
            |name: &std::ffi::CStr| NonNull::new(libc::dlsym(library.as_ptr(), name.as_ptr()));
        variables::offered(symbol, THREAD_SINGLE)
    };
    let offered = offered.ok_or("gives no access to performance variables")?;
    let line =
        |one: &variables::Variable| format!("{} ({}): {}\n", one.name, one.class, one.description);
    Ok(offered.iter().map(line).collect())
}
