//! The life of a process's trace: armed at load, started by the first event, ended at exit.
//!
//! A process has at most one session. Nothing of it is ever freed, because hooks may run until the
//! process is gone.

pub mod files;
mod gate;
mod herald;
pub mod ranks;
mod recorder;
pub mod remote;
mod schedule;
mod start;

use std::{
    ffi::{c_int, c_void},
    fmt::Display,
    path::PathBuf,
    ptr,
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use rocsys_settings::Settings;

use crate::{
    os::{Signal, notice, shielded},
    output::notes::Note,
    record::{Definition, Kind},
    ring::Channel,
    writer::{Control, Errand, Phase},
};
pub use gate::{is_live, is_recording, set_thread_paused};
pub use recorder::Recorder;

/// How long an exit waits for its last lines to get onto a stderr that takes none.
const TELLING_PATIENCE: Duration = Duration::from_secs(1);
const START_PATIENCE: Duration = Duration::from_millis(500);
const START_NAP: Duration = Duration::from_micros(50);

/// What the sources do when a session starts. A forked child starts one of its own.
#[derive(Clone, Copy)]
pub struct StartHooks {
    /// What must be defined before any record.
    pub prologue: fn() -> Vec<Definition>,
    /// Starts the sources that have threads.
    pub started: fn(),
    /// For sources that hold records back. It must be safe in a signal handler, and bounded.
    pub catch_up: fn(Turn),
}

/// What is happening to the session.
#[derive(Clone, Copy)]
pub enum Turn {
    Paused,
    Resumed,
    /// The file is to hold all that has happened, as for `exec`, and the session may go on.
    Exec,
    End,
}

struct Armed {
    settings: Settings,
    hooks: StartHooks,
    /// A relative output path starts from here, wherever the program goes later.
    first_cwd: Option<PathBuf>,
}

struct Session {
    pid: u32,
    control: &'static Control,
    ordered: Mutex<Channel>,
    /// For a signal handler whose thread has no ring, or was interrupted while using it.
    reserve: Mutex<Recorder>,
    /// The process is exiting, and the writer is stuck.
    abandoned: AtomicBool,
    all_told: AtomicBool,
    /// The herald has run its errands.
    told: Signal,
}

static ARMED: AtomicPtr<Armed> = AtomicPtr::new(ptr::null_mut());
/// Why nothing is recorded.
static REFUSAL: OnceLock<String> = OnceLock::new();
static SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
/// Some thread has set about starting the session. A flag, unlike a lock, is safe to fork.
static CLAIMED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    pub fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(), library: *mut c_void) -> c_int;
}

/// Lets the first event start a session. False if the process was armed already, or its rank does
/// not record.
pub fn arm(settings: Settings, hooks: StartHooks) -> bool {
    extern "C" fn at_exit(_: c_int, _: *mut c_void) {
        end();
    }
    extern "C" fn at_quick_exit() {
        end();
    }
    if armed().is_some() || ranks::leave_out(&settings) {
        return false;
    }
    schedule::begin(&settings);
    keep(settings, hooks);
    notice::remember_stderr();
    recorder::prepare();
    // Handlers run last to first. One that is set while libraries load, and belongs to none of
    // them, runs after all their destructors, so the runtimes' teardown is recorded.
    // SAFETY: the handlers take what these functions pass, and the library is never unloaded.
    unsafe {
        on_exit(at_exit, ptr::null_mut());
        __cxa_at_quick_exit(at_quick_exit, ptr::null_mut());
        libc::pthread_atfork(None, None, Some(forget_parent));
    }
    gate::open();
    true
}

fn keep(settings: Settings, hooks: StartHooks) {
    let armed = Armed {
        settings,
        hooks,
        first_cwd: std::env::current_dir().ok(),
    };
    ARMED.store(Box::into_raw(Box::new(armed)), SeqCst);
}

/// Changes the settings of sessions that have yet to start.
fn rearm(settings: Settings) {
    if let Some(armed) = armed() {
        keep(settings, armed.hooks);
    }
}

fn armed() -> Option<&'static Armed> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { ARMED.load(SeqCst).as_ref() }
}

pub fn settings() -> Option<&'static Settings> {
    armed().map(|armed| &armed.settings)
}

/// The session's threads did not come along, and its rings are shared with the parent.
extern "C" fn forget_parent() {
    SESSION.store(ptr::null_mut(), SeqCst);
    CLAIMED.store(false, SeqCst);
    gate::forget_threads();
    schedule::leave_to_the_gate();
    if !Recorder::current().forget_parent() {
        // A signal handler forked while the tracer ran, which still holds the parent's ring.
        gate::close();
    }
}

fn started() -> Option<&'static Session> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { SESSION.load(SeqCst).as_ref() }
}

/// The session, unless the caller is a child of `vfork` or `clone` that only sees its parent's.
fn own() -> Option<&'static Session> {
    started().filter(|session| session.pid == std::process::id())
}

/// Tells this session from those of the process's ancestors. 0 until it has started.
#[inline]
pub fn id() -> u32 {
    started().map_or(0, |session| session.pid)
}

pub fn is_started() -> bool {
    own().is_some()
}

/// Gives `work` a recorder that needs no allocation, as a signal handler must have. `None` unless
/// the process has a session, which this never starts.
pub fn with_ready_recorder<T>(work: impl FnOnce(Option<&Recorder>) -> T) -> T {
    let Some(session) = own() else {
        return work(None);
    };
    let current = Recorder::current();
    if !current.is_ready()
        && let Ok(reserve) = session.reserve.try_lock()
    {
        reserve.lend_to_this_thread();
        return work(Some(&reserve));
    }
    work(Some(current))
}

/// The session, once the thread that is starting it has finished.
fn await_start() -> Option<&'static Session> {
    while is_starting() {
        std::thread::sleep(START_NAP);
    }
    started()
}

/// As [`own`], after a short wait for a start that is under way, perhaps on this very thread.
fn own_once_started() -> Option<&'static Session> {
    let deadline = Instant::now() + START_PATIENCE;
    shielded(|| {
        while is_starting() && Instant::now() < deadline {
            std::thread::sleep(START_NAP);
        }
    });
    own()
}

fn is_starting() -> bool {
    started().is_none() && CLAIMED.load(SeqCst) && is_live()
}

fn start_or_await() -> Option<&'static Session> {
    if is_live() && !gate::is_stopped() && !CLAIMED.swap(true, SeqCst) {
        let armed = armed()?;
        // A launcher may have given the rank since the process was armed.
        if ranks::leave_out(&armed.settings) {
            gate::close();
            return None;
        }
        schedule::catch_up();
        match shielded(|| start::start(armed)) {
            Some(Ok(session)) => {
                SESSION.store(ptr::from_ref(session).cast_mut(), SeqCst);
                schedule::start_timer();
                if armed.settings.control {
                    remote::listen(session);
                }
                (armed.hooks.started)();
            }
            Some(Err(error)) => refuse(format_args!("the tracer cannot start: {error}")),
            None => refuse("the tracer failed to start"),
        }
    }
    await_start().filter(|_| is_live())
}

fn open_channel() -> Option<Channel> {
    Channel::open(&start_or_await()?.control.pool).ok()
}

#[cold]
fn count_dropped() {
    if let Some(session) = started() {
        session.control.pool.count_dropped();
    }
}

/// Writes a record that takes effect in order with those of all threads. False if it was dropped.
fn write_to(
    session: fn() -> Option<&'static Session>,
    kind: Kind,
    words: &[u64],
    bytes: impl FnOnce() -> Vec<u8>,
) -> bool {
    let write = || Some(session()?.write(kind, words, &bytes()));
    let written = Recorder::current().exclusively(|_| shielded(write));
    written == Some(Some(Some(true)))
}

/// Writes a record of `words` that must come after what other threads have recorded so far.
pub fn write_ordered(kind: Kind, words: &[u64]) -> bool {
    write_to(start_or_await, kind, words, Vec::new)
}

/// Starts the session if need be. False if the definition was dropped.
pub fn define(definition: &Definition) -> bool {
    if let Definition::Rank { rank, .. } = definition {
        ranks::learn(*rank);
    }
    write_to(start_or_await, Kind::Definition, &[], || {
        definition.encode()
    })
}

/// For a definition that the prologue gives to sessions that start later.
pub fn define_if_started(definition: &Definition) {
    write_to(await_start, Kind::Definition, &[], || definition.encode());
}

/// Starts the session without an event.
pub fn start_now() {
    Recorder::current().exclusively(|_| start_or_await());
}

/// Whether the recorder can write without allocating.
#[inline]
pub fn has_ring(recorder: &Recorder) -> bool {
    recorder.exclusively(|channel| channel.is_some()) == Some(true)
}

pub fn is_paused() -> bool {
    gate::is_paused() || gate::is_stopped()
}

/// Pauses or resumes the whole process, until the next edge of the schedule.
pub fn set_paused(paused: bool) {
    schedule::catch_up();
    change_pause(paused);
}

fn change_pause(paused: bool) {
    let was_paused = gate::is_paused();
    gate::set_paused(paused);
    if gate::is_paused() != was_paused {
        shielded(|| catch_up(if paused { Turn::Paused } else { Turn::Resumed }));
    }
}

fn catch_up(turn: Turn) {
    if let Some(armed) = armed() {
        (armed.hooks.catch_up)(turn);
    }
}

/// Tells the user, from a thread that has left the program's descriptors.
pub fn say(message: String) {
    if let Some(session) = own() {
        session.control.send(Errand::Say(message));
    }
}

/// Stops recording in this process, and tells the user why.
fn refuse(cause: impl Display) {
    gate::close();
    REFUSAL.get_or_init(|| cause.to_string());
    tell_refusal(cause);
}

/// Tells the user, and `run`, why the GPU or all of the process is not recorded.
pub fn tell_refusal(cause: impl Display) {
    let cause = cause.to_string();
    notice::say(&cause);
    let told = notice::stderr_id();
    Note::Refused { cause, told }
        .leave(settings().and_then(|settings| settings.run_dir.as_deref()));
}

/// Completes the trace. It is safe in a signal handler, and returns in bounded time.
pub fn end() {
    let Some(session) = own_once_started() else {
        return;
    };
    shielded(|| {
        let control = session.control;
        catch_up(Turn::End);
        gate::start_ending();
        control.change(
            &[Phase::Running, Phase::SealAsked, Phase::Sealed],
            Phase::EndAsked,
        );
        if !control.pool.wait_for_writer(|| control.is(Phase::Ended)) && control.pool.is_stuck() {
            gate::close();
            session.abandoned.store(true, SeqCst);
            control.news.notify();
        }
        session.await_herald(|| session.all_told.load(SeqCst));
    });
}

/// Completes the trace while `exec` runs, and goes on with it if `exec` returns.
pub fn sealed<T>(exec: impl FnOnce() -> T) -> T {
    let Some(session) = own() else {
        return exec();
    };
    let control = session.control;
    shielded(|| {
        catch_up(Turn::Exec);
        control.change(&[Phase::Running], Phase::SealAsked);
        control
            .pool
            .wait_for_writer(|| !control.is(Phase::SealAsked));
        let told = session.told.count();
        control.news.notify();
        session.await_herald(|| {
            control.errands.is_empty() && (session.told.count() != told || control.is(Phase::Ended))
        });
    });
    let result = exec();
    shielded(|| control.change(&[Phase::SealAsked, Phase::Sealed], Phase::Running));
    result
}

impl Session {
    fn write(&self, kind: Kind, words: &[u64], bytes: &[u8]) -> bool {
        let mut ordered = self.ordered.lock().unwrap_or_else(PoisonError::into_inner);
        ordered.write_bytes(kind, words, bytes)
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.load(SeqCst)
    }

    fn note_all_told(&self) {
        self.all_told.store(true, SeqCst);
        self.told.notify();
    }

    fn await_herald(&self, done: impl Fn() -> bool) {
        let deadline = Instant::now() + TELLING_PATIENCE;
        loop {
            let told = self.told.count();
            let left = deadline.saturating_duration_since(Instant::now());
            if done() || !self.told.wait(told, left) {
                return;
            }
        }
    }
}
