//! One session's trace files, for a program that opens and completes them itself.
//!
//! A path is `None` if events go only to a tracing service. An error is a message for the user.

use std::path::PathBuf;

use rocsys_settings::{ProcessFacts, Settings};

use super::{Session, Turn, gate, schedule};
use crate::writer::Phase;

fn writes_a_file() -> bool {
    super::settings().is_some_and(|settings| settings.backend.file)
}

fn why_ended() -> String {
    let cause = super::REFUSAL.get();
    cause.map_or("the tracer has ended".into(), Clone::clone)
}

/// Starts the session if need be.
fn session() -> Result<&'static Session, String> {
    super::start_now();
    super::own().ok_or_else(why_ended)
}

/// If the writer has ended, the herald learns why.
fn explain(session: &Session, refusal: impl ToString) -> String {
    session.await_herald(|| super::REFUSAL.get().is_some() || session.control.is(Phase::Running));
    super::REFUSAL.get().cloned().unwrap_or(refusal.to_string())
}

/// Starts to record into the file that `settings` name.
pub fn open(settings: Settings) -> Result<(), String> {
    let path = settings.output.expand(&ProcessFacts::current());
    let keeps_all = settings.keep_last.is_none();
    schedule::pause_as_set(&settings);
    super::rearm(settings);
    let Some(session) = super::own_once_started().filter(|_| gate::is_stopped()) else {
        gate::set_stopped(false);
        // A new session opens its file unasked. Bringing that up to date shows whether it could.
        let started = if keeps_all {
            snapshot().map(drop)
        } else {
            session().map(drop)
        };
        return started.inspect_err(|_| gate::set_stopped(true));
    };
    if writes_a_file() {
        let opened = session.control.open_trace(&path);
        opened.map_err(|refusal| explain(session, refusal))?;
    }
    gate::set_stopped(false);
    Ok(())
}

/// Stops recording, and completes the file. A forked child that recorded nothing has none.
pub fn close() -> Result<Option<PathBuf>, String> {
    super::catch_up(Turn::Exec);
    let session = super::own_once_started().filter(|_| writes_a_file());
    let close = |session: &Session| {
        let closed = session.control.close_trace();
        closed.map_err(|refusal| explain(session, refusal))
    };
    let path = session.map(close).transpose();
    // Not before: the writer waits for late GPU records, which HIP gives only while we record.
    gate::set_stopped(true);
    path
}

pub fn snapshot() -> Result<Option<PathBuf>, String> {
    let session = session()?;
    super::catch_up(Turn::Exec);
    let taken = writes_a_file().then(|| session.control.snapshot());
    taken
        .transpose()
        .map_err(|refusal| explain(session, refusal))
}
