//! The variables through which register and the SDK find each other and their clients.

use std::{collections::BTreeMap, env, ffi::OsString};

const TOOLS: &str = "ROCP_TOOL_LIBRARIES";
pub const SDK_PATH: &str = "ROCPROFILER_REGISTER_LIBRARY";
const FORCE: &str = "ROCPROFILER_REGISTER_FORCE_LOAD";
/// What the SDK sets, by the start of the name. In a child it would start an SDK, or abort.
const SET_BY_SDK: [&str; 5] = [
    SDK_PATH,
    FORCE,
    "HSA_TOOLS_ROCPROFILER_V1_TOOLS",
    "GLOG_",
    "GOOGLE_LOG_DIR",
];

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// Whether the SDK would find another client: rocprofv3, say, or PyTorch's profiler.
pub fn has_a_client() -> bool {
    // SAFETY: the name is a C string.
    let client = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"rocprofiler_configure".as_ptr()) };
    !client.is_null() || is_set(TOOLS)
}

/// Whether register would start the SDK without us.
pub fn starts_the_sdk() -> bool {
    has_a_client() || is_set(SDK_PATH) || is_set(FORCE)
}

fn snapshot() -> BTreeMap<OsString, OsString> {
    let is_sdks = |name: &str| SET_BY_SDK.iter().any(|start| name.starts_with(start));
    env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(is_sdks))
        .collect()
}

/// Undoes what the SDK does to the environment during `work`.
pub fn preserved<T>(work: impl FnOnce() -> T) -> T {
    let before = snapshot();
    let result = work();
    for (name, value) in snapshot() {
        // SAFETY: the SDK has just changed these, with as little regard for other threads. Neither
        // call makes glibc move or free the list that they may be reading.
        unsafe {
            match before.get(&name) {
                None => env::remove_var(name),
                Some(old) if *old != value => env::set_var(name, old),
                Some(_) => {}
            }
        }
    }
    result
}
