//! Each source turns one outside interface into records, and knows nothing of Perfetto.

mod agents;
mod functions;
mod hip;
pub mod hsa;
mod kernels;
mod libraries;
mod process;
mod rccl;
mod roctx;
mod telemetry;
mod wrap;

use rocsys_settings::{Settings, Source};

use crate::{
    record::Definition,
    session::{self, StartHooks},
};

/// Puts the hooks in place. Nothing else happens until one of them sees an event.
pub fn arm(settings: Settings) {
    let hooks = StartHooks {
        prologue,
        started: telemetry::start,
    };
    if session::arm(settings, hooks) {
        hsa::install();
        hip::install();
        roctx::install();
        rccl::install();
        process::install();
    }
}

fn prologue() -> Vec<Definition> {
    let definitions = [agents::definition()].into_iter();
    definitions
        .chain(libraries::definitions())
        .chain(functions::definitions())
        .collect()
}

fn is_on(source: Source) -> bool {
    session::settings().is_some_and(|settings| settings.sources.contains(source))
}
