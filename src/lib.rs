//! Traces AMD GPU programs into Perfetto.
//!
//! ```text
//! sources ─► session ─► ring ─► writer ─► timeline ─► bridge ─► output
//! ```
//!
//! `docs/architecture.md` describes each stage. A program traces itself as `docs/embedding.md` says:
//!
//! ```no_run
//! rocsys_perfetto::start(&[("output", "steps.pftrace")])?;
//! let step = rocsys_perfetto::slice("step");
//! drop(step);
//! rocsys_perfetto::stop()?;
//! # Ok::<_, rocsys_perfetto::Error>(())
//! ```

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ROCm runs on x86-64 Linux, and so does this tracer");

mod api;
mod bridge;
mod os;
mod output;
mod record;
mod ring;
mod session;
mod sources;
mod timeline;
mod writer;

pub use api::{
    Counter, Error, Slice, flow, flow_end, is_recording, library_is_starting, mark, pause, resume,
    slice, snapshot, start, stop,
};

/// For the command `control`.
#[doc(hidden)]
pub mod remote {
    pub use crate::session::remote::{Failure, Order, send};
}

/// For the library that is preloaded.
#[doc(hidden)]
pub mod preload {
    pub use crate::api::c;
    pub use crate::sources::rocprofiler::on_load;

    use crate::os::{notice, shielded};

    /// Arms the tracer if the environment asks for it. Bad settings leave the program untraced.
    pub fn arm_from_environment() {
        let arm = || {
            if rocsys_settings::enabled()? {
                crate::sources::arm(rocsys_settings::Settings::load(&[])?);
            }
            Ok::<_, rocsys_settings::Error>(())
        };
        shielded(|| {
            arm().map_err(|error| notice::say(format_args!("{error}; the program runs untraced")))
        });
    }
}

/// For the `rocsys-perfetto` command.
pub mod command {
    pub use crate::{
        os::notice::stderr_id,
        output::{notes::Note, piece_path},
        sources::rocprofiler::route::{Hip, Situation},
        timeline::Totals,
        writer::recovery,
    };

    /// The HIP library that this process has loaded.
    pub struct LoadedHip;
    /// The rocprofiler-sdk that this process has loaded.
    pub struct LoadedSdk;
}
