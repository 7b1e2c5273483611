//! Which route a process takes, and which SDK is its own.

use std::{
    env,
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rocsys_rebind::Library;
use rocsys_settings::Route;

use super::{
    environment,
    sdk::{Sdk, Version},
};
use crate::sources::libraries;

const FILES: [&str; 3] = [
    "librocprofiler-sdk.so.1",
    "librocprofiler-sdk.so.0",
    "librocprofiler-sdk.so",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Hip {
    Absent,
    /// Route `direct` has its layout.
    Known,
    Unknown,
    /// It was built without rocprofiler-register.
    KeepsItsTable,
}

pub struct Situation {
    pub asked: Route,
    pub hip: Hip,
    pub a_source_needs_it: bool,
    /// PyTorch's profiler would take HIP's one callback slot through it.
    pub has_roctracer: bool,
    /// While the SDK times kernels for another tool, HIP's own times are those of a barrier.
    pub has_other_tool: bool,
}

impl Situation {
    /// Whether the user should hear why there is no SDK.
    pub fn insists(&self) -> bool {
        match self.asked {
            Route::Auto => self.a_source_needs_it || self.hip == Hip::Unknown,
            Route::Direct => false,
            Route::Rocprofiler => true,
        }
    }

    /// The SDK to join, which this loads, or `None` for route `direct`.
    pub fn sdk(&self) -> Result<Option<Sdk>, String> {
        let takes_any = self.insists() || self.has_other_tool;
        if self.asked == Route::Direct || !(takes_any || self.has_roctracer) {
            return Ok(None);
        }
        if self.hip == Hip::KeepsItsTable {
            return Err("this HIP was built without rocprofiler-register".into());
        }
        let path = find()?;
        if !takes_any && path.ends_with(FILES[1]) {
            return Ok(None);
        }
        let sdk = Sdk::new(open(&path)?)?;
        Ok((takes_any || sdk.version >= Version(1, 0, 0)).then_some(sdk))
    }
}

fn loaded() -> Option<Library> {
    let is_sdk = |library: &Library| library.symbol(c"rocprofiler_set_api_table").is_some();
    libraries::loaded(&[libraries::SDK])
        .into_iter()
        .find(is_sdk)
}

/// No search path is tried: an SDK from elsewhere would bring a second ROCm along.
fn find() -> Result<PathBuf, String> {
    let named = || env::var_os(environment::SDK_PATH).filter(|path| !path.is_empty());
    let chosen = loaded().map(|library| library.path().into());
    if let Some(path) = chosen.or_else(|| named().map(PathBuf::from)) {
        return Ok(path);
    }
    let register = libraries::loaded(&[libraries::REGISTER]).into_iter().next();
    let register = register.ok_or("this ROCm was built without rocprofiler-register")?;
    let beside = FILES.map(|file| register.path().with_file_name(file));
    beside
        .into_iter()
        .find(|path| path.exists())
        .ok_or_else(|| {
            let register = register.path().display();
            format!("there is no librocprofiler-sdk beside {register}")
        })
}

/// Its symbols become global, where register looks before it would open another.
fn open(path: &Path) -> Result<Library, String> {
    let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the path is a C string, and a failed `dlopen` leaves a message.
    unsafe {
        if libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL).is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
        }
    }
    loaded().ok_or_else(|| format!("{} is not rocprofiler-sdk", path.display()))
}
