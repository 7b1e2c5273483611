//! What the launcher passes down in the environment.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

pub struct Settings {
    /// The folder that holds the simulated `sys` and `dev`, as a canonical path.
    pub root: PathBuf,
    pub kernel_ns: u64,
    pub log: Option<PathBuf>,
}

/// `None` in a process that the launcher did not start: the library then changes nothing.
pub fn get() -> Option<&'static Settings> {
    static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
        Some(Settings {
            root: env::var_os("ROCSYS_SIMGPU_ROOT")?.into(),
            kernel_ns: env::var("ROCSYS_SIMGPU_KERNEL_NS").ok()?.parse().ok()?,
            log: env::var_os("ROCSYS_SIMGPU_LOG").map(PathBuf::from),
        })
    });
    SETTINGS.as_ref()
}
