//! Sources `sample` and `callchain`: the thread that polls their samplers.

pub mod stacks;
mod stream;

use std::{
    process,
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use rocsys_settings::{Settings, Source};
use rustix::time::ClockId;

use super::is_on;
use crate::{
    os::{self, Signal, clock},
    session::{self, Turn},
};
use stream::Stream;

pub const SOURCES: [Source; 2] = [Source::Sample, Source::Callchain];
/// A poll takes about a millisecond, unless it has a new symbol table to read.
const PAUSE_PATIENCE: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_millis(500);

/// The process in which the thread runs, or 0.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);
static ASKED: LazyLock<Signal> = LazyLock::new(Signal::default);
/// The count of `ASKED` that the last poll began with.
static SERVED: AtomicU32 = AtomicU32::new(0);
static POLLED: LazyLock<Signal> = LazyLock::new(Signal::default);
/// The latest pause, which lasts until `u64::MAX` while it is under way.
static PAUSE_NS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub fn start() {
    if let Some(settings) = session::settings().filter(|_| SOURCES.into_iter().any(is_on)) {
        LazyLock::force(&ASKED);
        LazyLock::force(&POLLED);
        IS_ENDING.store(false, SeqCst);
        RUNNING_IN.store(process::id(), SeqCst);
        if let Err(error) = os::thread::spawn_isolated("rocsys-stacks", || run(settings)) {
            RUNNING_IN.store(0, SeqCst);
            session::say(format!("call stacks are not sampled: {error}"));
        }
    }
}

/// Has the samplers follow the session, and hand over what they hold. A signal handler may call it.
pub fn catch_up(turn: Turn) {
    let now_ns = || clock::now_ns(ClockId::Boottime);
    match turn {
        Turn::Paused => {
            PAUSE_NS[0].store(now_ns(), SeqCst);
            PAUSE_NS[1].store(u64::MAX, SeqCst);
        }
        Turn::Resumed => PAUSE_NS[1].store(now_ns(), SeqCst),
        Turn::End => IS_ENDING.store(true, SeqCst),
        Turn::Exec => {}
    }
    await_poll(match turn {
        Turn::Paused | Turn::Resumed => PAUSE_PATIENCE,
        Turn::Exec | Turn::End => PATIENCE,
    });
}

/// So that the program's first moments are sampled too.
pub fn await_start() {
    await_poll(PATIENCE);
}

fn await_poll(patience: Duration) {
    let is_running = || matches!(RUNNING_IN.load(SeqCst), pid if pid != 0 && pid == process::id());
    if !is_running() {
        return;
    }
    ASKED.notify();
    let (asked, deadline) = (ASKED.count(), Instant::now() + patience);
    loop {
        let polled = POLLED.count();
        let is_served = SERVED.load(SeqCst).wrapping_sub(asked) as i32 >= 0;
        let left = deadline.saturating_duration_since(Instant::now());
        if is_served || !is_running() || !POLLED.wait(polled, left) {
            return;
        }
    }
}

fn run(settings: &Settings) {
    let sources = SOURCES.into_iter().filter(|&source| is_on(source));
    let streams = sources.filter_map(|source| Stream::start(source, settings));
    poll_until_the_end(streams.collect());
    RUNNING_IN.store(0, SeqCst);
    POLLED.notify();
}

fn poll_until_the_end(mut streams: Vec<Stream>) {
    let pause = || PAUSE_NS[0].load(SeqCst)..PAUSE_NS[1].load(SeqCst);
    while let Some(interval) = streams.iter().map(Stream::interval).min() {
        let asked = ASKED.count();
        if IS_ENDING.load(SeqCst) || !session::is_live() {
            break;
        }
        for stream in &mut streams {
            stream.set_paused(session::is_paused());
            stream.poll(&pause());
        }
        SERVED.store(asked, SeqCst);
        POLLED.notify();
        ASKED.wait(asked, interval);
    }
    for stream in streams {
        stream.finish(&pause());
    }
}
