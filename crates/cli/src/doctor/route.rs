//! The route that a program would take into its HIP.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rocsys_settings::Settings;
use tracer::command::{Hip, Situation};

use super::{Report, libraries, probe};

impl Report {
    /// `hip` is the program's HIP, with its release if route `direct` has its layout.
    pub(super) fn route(&mut self, files: &[PathBuf], hip: Option<(&Path, Result<String>)>) {
        let missing = "none was found; name a program or a Python, or set ROCM_PATH";
        let route =
            (hip.context(missing)).and_then(|(hip, release)| self.choose(files, hip, release));
        let route = route.inspect_err(|cause| self.block(format!("HIP: {cause}")));
        self.section("Route", route.into_iter().collect());
    }

    fn choose(&mut self, files: &[PathBuf], hip: &Path, release: Result<String>) -> Result<String> {
        let situation = Situation::new(
            &Settings::load(&[]).unwrap_or_default(),
            release.as_ref().map_or(Hip::Unknown, |_| Hip::Known),
            !libraries::of_kind(files, &["libroctracer64"]).is_empty(),
        );
        let direct = release.map(|release| format!("direct, into HIP {release}"));
        if !situation.takes(1) {
            return direct;
        }
        match (probe::ask_for_sdk(hip, self.linkage.as_ref()), direct) {
            (Ok(version), _) if situation.takes(u32::from(!version.starts_with("0."))) => {
                Ok(format!("rocprofiler, through rocprofiler-sdk {version}"))
            }
            (Err(cause), Ok(direct)) if situation.insists() => {
                self.unavailable.push(format!("Route rocprofiler: {cause}"));
                Ok(direct)
            }
            (Err(cause), Err(unknown)) => Err(anyhow!("{unknown}, and {cause}")),
            (_, direct) => direct,
        }
    }
}
