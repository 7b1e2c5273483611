//! Which route a process takes, and which SDK is its own.

use std::{
    env,
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rocsys_rebind::Library;
use rocsys_settings::{Route, Settings};

use super::{environment, sdk::Sdk, services};
use crate::{command::LoadedHip, sources::libraries};

const NO_REGISTER: &str = "this HIP was built without rocprofiler-register";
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

/// What the choice of a route depends on, besides the SDK.
pub struct Situation {
    asked: Route,
    hip: Hip,
    a_source_needs_it: bool,
    /// PyTorch's profiler would take HIP's one callback slot through it.
    has_roctracer: bool,
    /// While the SDK times kernels for another tool, HIP's own times are those of a barrier.
    has_other_tool: bool,
}

impl Situation {
    pub fn new(settings: &Settings, hip: Hip, has_roctracer: bool) -> Self {
        Self {
            asked: settings.route,
            hip,
            a_source_needs_it: services::need_the_sdk(settings),
            has_roctracer,
            has_other_tool: environment::has_a_client(),
        }
    }

    /// Whether the user should hear why there is no SDK.
    pub fn insists(&self) -> bool {
        match self.asked {
            Route::Auto => self.a_source_needs_it || self.hip == Hip::Unknown,
            Route::Direct => false,
            Route::Rocprofiler => true,
        }
    }

    /// Whether an SDK of this major version makes the route `rocprofiler`.
    pub fn takes(&self, major: u32) -> bool {
        self.asked != Route::Direct
            && (self.insists() || self.has_other_tool || (self.has_roctracer && major >= 1))
    }

    /// The SDK to join, which this loads, or `None` for route `direct`.
    pub(super) fn sdk(&self) -> Result<Option<Sdk>, String> {
        if !self.takes(1) {
            return Ok(None);
        }
        if self.hip == Hip::KeepsItsTable {
            return Err(NO_REGISTER.into());
        }
        let path = find()?;
        if path.ends_with(FILES[1]) && !self.takes(0) {
            return Ok(None);
        }
        let sdk = Sdk::new(open(&path)?)?;
        Ok(self.takes(sdk.version.0).then_some(sdk))
    }
}

impl LoadedHip {
    /// The version of the SDK that it would be traced with. Asking loads the SDK, but starts none.
    pub fn sdk_version() -> Result<String, String> {
        Ok(Sdk::new(open(&find()?)?)?.version.to_string())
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
    let register = libraries::loaded(&[libraries::REGISTER]).into_iter().next();
    let register = register.ok_or(NO_REGISTER)?;
    let named = || env::var_os(environment::SDK_PATH).filter(|path| !path.is_empty());
    let chosen = loaded().map(|library| library.path().into());
    if let Some(path) = chosen.or_else(|| named().map(PathBuf::from)) {
        return Ok(path);
    }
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
