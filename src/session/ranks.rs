//! The setting `ranks`.

use rocsys_settings::{ProcessFacts, Settings};

use super::gate;
use crate::{os::notice, output::notes::Note};

/// Whether the environment puts this process outside the setting. If so, `run` is told, which
/// would otherwise guess why there is no trace.
pub fn leave_out(settings: &Settings) -> bool {
    if settings.ranks == Settings::default().ranks {
        return false;
    }
    let is_out = match ProcessFacts::current().rank {
        Some(rank) => !settings.ranks.contains(rank),
        None => Settings::load_from(&[("ranks", "none".into())], [])
            .is_ok_and(|none| none.ranks == settings.ranks),
    };
    if is_out {
        let cause = "the setting ranks leaves a process out".into();
        let told = notice::stderr_id();
        Note::Refused { cause, told }.leave(settings.run_dir.as_deref());
    }
    is_out
}

/// For a rank that MPI or RCCL gives when the trace has begun.
pub fn learn(rank: u32) {
    if super::settings().is_some_and(|settings| !settings.ranks.contains(rank)) {
        super::set_paused(true);
        gate::leave_out();
    }
}
