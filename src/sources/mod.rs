//! Each source turns one outside interface into records, and knows nothing of Perfetto.

mod agents;
pub mod collector;
mod functions;
mod hip;
mod host;
pub mod hsa;
mod kernels;
mod libraries;
mod mpi;
mod process;
mod rccl;
pub mod rocprofiler;
mod roctx;
mod samples;
mod telemetry;
mod wrap;

use std::sync::atomic::{AtomicU32, Ordering};

use rocsys_settings::{Settings, Source};

use crate::{
    record::Definition,
    session::{self, StartHooks, Turn},
};

/// Puts the hooks in place. Nothing else happens until one of them sees an event.
pub fn arm(settings: Settings) {
    let hooks = StartHooks {
        prologue,
        started: || {
            telemetry::start();
            samples::start();
            host::start();
        },
        catch_up,
    };
    if session::arm(settings, hooks) {
        rocprofiler::install();
        hsa::install();
        hip::install();
        roctx::install();
        rccl::install();
        process::install();
        host::install();
        mpi::install();
        rocsys_rebind::refresh();
        host::start_if_named();
    }
}

fn catch_up(turn: Turn) {
    if matches!(turn, Turn::Exec | Turn::End) {
        collector::catch_up();
    }
    samples::catch_up(turn);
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

/// An id that no other gauge of this process has.
pub fn new_gauge_id() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}
