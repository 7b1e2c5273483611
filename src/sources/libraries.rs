//! The ROCm libraries that the process has loaded. The tracer loads none but their own SDK.

use std::{
    ffi::{CStr, c_void},
    mem,
    os::unix::ffi::OsStrExt,
};

use rocsys_rebind::Library;

use crate::{record::Definition, session};

pub const HIP: &str = "libamdhip64";
pub const REGISTER: &str = "librocprofiler-register";
pub const SDK: &str = "librocprofiler-sdk";
pub const ROCTRACER: &str = "libroctracer64";
const NAMES: [&str; 5] = [
    HIP,
    "libhsa-runtime64",
    "librccl",
    "libroctx",
    "librocprofiler",
];

/// Those whose file names start with one of `names`. Wheels change the rest of a name.
pub fn loaded(names: &[&str]) -> Vec<Library> {
    let mut libraries = rocsys_rebind::loaded();
    libraries.retain(|library| {
        let file = library.path().file_name().unwrap_or_default().as_bytes();
        names.iter().any(|name| file.starts_with(name.as_bytes()))
    });
    libraries
}

/// # Safety
/// `F` is the function pointer type of the function with that name.
pub unsafe fn function<F>(library: &Library, name: &CStr) -> Result<F, String> {
    let address = library
        .symbol(name)
        .ok_or_else(|| format!("lacks {}", name.to_string_lossy()))?;
    // SAFETY: as the caller promises.
    Ok(unsafe { mem::transmute_copy::<*mut c_void, F>(&address.as_ptr()) })
}

pub fn definitions() -> impl Iterator<Item = Definition> {
    let path =
        |library: Library| Definition::Library(library.path().to_string_lossy().into_owned());
    loaded(&NAMES).into_iter().map(path)
}

/// Tells the trace of libraries loaded since it started.
pub fn announce() {
    definitions().for_each(|definition| session::define_if_started(&definition));
}
