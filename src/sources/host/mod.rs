//! Threads, locks, NUMA and VA-API.
//!
//! Their calls never start a session: any program makes them, even from inside its allocator.

mod locks;
mod numa;
mod threads;
mod vaapi;

use rocsys_settings::Source;

use super::{is_on, samples, wrap::Table};
use crate::{os::shielded, session};

static TABLES: [(Source, &Table); 4] = [
    (Source::Pthread, &threads::TABLE),
    (Source::Lock, &locks::TABLE),
    (Source::Numa, &numa::TABLE),
    (Source::Vaapi, &vaapi::TABLE),
];

fn chosen_tables() -> impl Iterator<Item = &'static Table> {
    let chosen = TABLES.iter().filter(|(source, _)| is_on(*source));
    chosen.map(|(_, table)| *table)
}

pub fn install() {
    close_tables();
    chosen_tables().for_each(Table::declare_for_later);
    if is_on(Source::Lock) {
        locks::install();
    }
    // An allocator may call these libraries, so a thread gets its ring before it runs.
    if [Source::Pthread, Source::Lock, Source::Numa]
        .into_iter()
        .any(is_on)
    {
        rocsys_rebind::add(threads::CREATION);
    }
    let rest = [
        (Source::Pthread, threads::HOOKS),
        (Source::Numa, numa::HOOKS),
        (Source::Vaapi, vaapi::HOOKS),
    ];
    for (_, hooks) in rest.into_iter().filter(|(source, _)| is_on(*source)) {
        rocsys_rebind::add(hooks);
    }
}

/// A host source that was asked for by name waits for no event, here or in a forked child.
pub fn start_if_named() {
    extern "C" fn in_child() {
        close_tables();
        shielded(start_session_if_named);
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    start_session_if_named();
}

fn start_session_if_named() {
    let is_named = |source| session::settings().is_some_and(|s| s.sources.named(source));
    let wrapped = TABLES.iter().map(|(source, _)| *source);
    if wrapped.chain(samples::SOURCES).any(is_named) {
        session::start_now();
        threads::prepare(has_session());
        samples::await_start();
    }
}

fn close_tables() {
    TABLES.iter().for_each(|(_, table)| table.close());
}

/// The session has started, and so have the tracer's own threads.
pub fn start() {
    chosen_tables().for_each(Table::open);
}

fn has_session() -> bool {
    TABLES.iter().any(|(_, table)| table.is_open())
}
