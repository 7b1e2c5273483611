//! What only the SDK can tell.

mod migration;
mod scratch;

use rocsys_settings::{Settings, Source};

use super::sdk::Sdk;
use crate::sources::is_on;

/// The sources that record nothing on route `direct`.
const ONLY_HERE: &[Source] = &[];

pub fn need_the_sdk(settings: &Settings) -> bool {
    ONLY_HERE.iter().any(|&one| settings.sources.contains(one))
}

/// Runs in the client's initialiser, the only place where the SDK takes new contexts. Neither HIP
/// nor ROCr may be called yet.
///
/// `work::give_tickets` makes a context's external correlation ids `Ticket`s, which hold the
/// `corr_id` of a dispatch. `client::flushed_buffer` makes a buffer that needs no more care.
pub fn configure(sdk: &'static Sdk) {
    if is_on(Source::Memory) {
        // An older driver reports neither, which costs the trace nothing else.
        let _ = scratch::configure(sdk);
        let _ = migration::configure(sdk);
    }
}
