//! Starts a session, on the thread that has the first event. Nothing here touches the trace's
//! file system, which may hang.

use std::{
    io,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use rocsys_settings::{ProcessFacts, Settings, Source};
use rustix::{
    rand::{GetRandomFlags, getrandom},
    time::ClockId,
};
use zerocopy::IntoBytes;

use super::{Armed, Recorder, Session, gate, herald};
use crate::{
    os::{
        clock::{self, Moment, Timebase},
        thread,
    },
    output::{Bookmark, Kept, notes::Note},
    record::{Definition, Kind, MAX_TEXT_BYTES, Process},
    ring::{Channel, Pool},
    timeline::State,
    writer::{self, Control, Errand, Folder},
};

/// This process, or one that it was forked from, has started the tracing services.
static HAS_SERVICES: AtomicBool = AtomicBool::new(false);

pub fn start(armed: &'static Armed) -> io::Result<&'static Session> {
    let settings = &armed.settings;
    clock::choose_source();
    let first_moment = Moment::now();
    let mut facts = ProcessFacts::current();
    facts.cwd = armed.first_cwd.clone().unwrap_or(facts.cwd);
    let mut seed = 0_u64;
    getrandom(seed.as_mut_bytes(), GetRandomFlags::empty())?;
    // Tracing services number their sequences from 1, and the trace processor's clocks fail on an
    // id with the top bit set.
    let sequence = (seed as u32 >> 1).max(1 << 16);

    let wants_services = settings.backend.system || settings.backend.in_process;
    let inherits_services = wants_services && HAS_SERVICES.swap(true, SeqCst);
    let has_file = settings.backend.file || inherits_services;

    let folder = has_file
        .then(|| Folder::create(&settings.recovery_dir, sequence))
        .flatten();
    let pool = Pool::new(folder.as_ref().map(|folder| folder.path().into()));
    let control: &Control = Box::leak(Box::new(Control::new(pool)));
    let session: &Session = Box::leak(Box::new(Session {
        pid: facts.pid,
        control,
        ordered: Mutex::new(Channel::open(&control.pool)?),
        reserve: Mutex::new(Recorder::new(Some(Channel::open(&control.pool)?))),
        abandoned: false.into(),
        all_told: false.into(),
        told: Default::default(),
    }));
    for definition in about(&facts, settings).chain((armed.hooks.prologue)()) {
        session.write(Kind::Definition, &[], &definition.encode());
    }

    if inherits_services {
        control.send(Errand::Say(format!(
            "process {} was forked, and cannot use its parent's Perfetto SDK; it writes a file",
            facts.pid
        )));
    }

    let keep = |limit| Kept::new(limit, folder.as_ref().map(Folder::path), first_moment.ns);
    let bookmark = Bookmark {
        path: settings.output.expand(&facts).into(),
        sequence,
        pid: facts.pid,
        piece_size: settings.piece_size,
        compress: settings.compress,
        is_closed: !has_file,
        kept: settings.keep_last.map(keep),
        ..Bookmark::default()
    };
    let state = State::new(seed, Timebase::new(first_moment, Moment::now()));
    let services_since_ns = (wants_services && !inherits_services).then_some(first_moment.ns);
    let start = writer::Start::new(state, bookmark, folder.clone(), services_since_ns);
    Note::Started { sequence }.leave(settings.run_dir.as_deref());
    thread::spawn("rocsys-herald", || herald::run(session))
        .and_then(|()| {
            thread::spawn_isolated("rocsys-writer", || writer::run(start, settings, control))
        })
        .inspect_err(|_| folder.iter().for_each(Folder::remove))?;
    Ok(session)
}

fn about(facts: &ProcessFacts, settings: &Settings) -> impl Iterator<Item = Definition> {
    let mut command = facts.argv.join(" ");
    command.truncate(command.floor_char_boundary(MAX_TEXT_BYTES));
    let process = Definition::Process(Process {
        pid: facts.pid,
        name: facts.tag.clone(),
        command,
        host: facts.hostname.clone(),
        sources: settings.sources.to_string(),
        shows_memory: settings.sources.contains(Source::Memory),
        realtime_offset_ns: clock::now_ns(ClockId::Realtime)
            .wrapping_sub(clock::now_ns(ClockId::Boottime)),
    });
    let rank = facts.rank.map(|rank| Definition::Rank {
        rank,
        ranks: facts.ranks,
    });
    let paused = gate::is_paused().then_some(Definition::Paused(true));
    [Some(process), rank, paused].into_iter().flatten()
}
