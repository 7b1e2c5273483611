//! Starting and stopping a trace from inside the program.

use std::{
    ffi::{CString, c_void},
    fs, io, mem,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr::NonNull,
};

use crossbeam::atomic::AtomicCell;
use rocsys_rebind::Library;
use rocsys_settings::{ProcessFacts, Settings};
use rustix::fs::{Access, access};

use super::{Error, look_up};
use crate::{os::shielded, session, sources};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum State {
    /// The program has started no trace, though the environment may have.
    Unused,
    /// Some thread is in one of these functions. A lock would not be safe to fork.
    Busy,
    Running,
    Stopped,
    /// The setting `ranks` leaves this process out.
    LeftOut,
}

static STATE: AtomicCell<State> = AtomicCell::new(State::Unused);

pub fn panicked() -> Error {
    Error::Failed("the tracer failed".into())
}

fn none_is_running() -> Error {
    Error::WrongState("no trace is running".into())
}

fn with_state<T>(work: impl FnOnce(&mut State) -> Result<T, Error>) -> Result<T, Error> {
    let mut state = STATE.swap(State::Busy);
    if state == State::Busy {
        let cause = "another thread is starting or stopping the trace";
        return Err(Error::WrongState(cause.into()));
    }
    let result = shielded(|| work(&mut state));
    STATE.store(state);
    result.unwrap_or(Err(panicked()))
}

/// The environment started the tracer, and its trace lasts as long as the process.
fn is_joined(state: State) -> bool {
    state == State::Unused && session::settings().is_some()
}

/// Each setting is `name=value`.
pub fn start(given: &[&[u8]]) -> Result<(), Error> {
    let settings = load(given)?;
    with_state(|state| {
        if is_joined(*state) {
            return Ok(());
        }
        if *state == State::Running {
            return Err(Error::WrongState("a trace is running already".into()));
        }
        if session::ranks::leave_out(&settings) {
            *state = State::LeftOut;
            return Ok(());
        }
        if settings.backend.file {
            check_folder(&settings.output.expand(&ProcessFacts::current()))?;
        }
        match session::settings() {
            Some(first) => check_unchanged(first, &settings)?,
            None => sources::arm(settings.clone()),
        }
        *state = State::Stopped;
        session::files::open(settings).map_err(Error::Failed)?;
        *state = State::Running;
        rocsys_rebind::refresh();
        rocsys_rebind::loaded().iter().for_each(join_if_running);
        Ok(())
    })
}

pub fn stop() -> Result<Option<PathBuf>, Error> {
    with_state(|state| match *state {
        State::Running => {
            *state = State::Stopped;
            flush_runtimes();
            session::files::close().map_err(Error::Failed)
        }
        other => take_snapshot(other),
    })
}

pub fn snapshot() -> Result<Option<PathBuf>, Error> {
    with_state(|state| take_snapshot(*state))
}

fn take_snapshot(state: State) -> Result<Option<PathBuf>, Error> {
    match state {
        State::LeftOut => Ok(None),
        _ if state == State::Running || is_joined(state) => {
            flush_runtimes();
            session::files::snapshot().map_err(Error::Failed)
        }
        _ => Err(none_is_running()),
    }
}

fn flush_runtimes() {
    sources::collector::catch_up();
}

fn load(given: &[&[u8]]) -> Result<Settings, Error> {
    let mut flags = Vec::new();
    for setting in given {
        let parts = str::from_utf8(setting).ok().and_then(|s| s.split_once('='));
        let (name, value) = parts.ok_or_else(|| {
            let setting = String::from_utf8_lossy(setting);
            Error::BadSetting(format!("{setting:?} is not name=value in UTF-8"))
        })?;
        flags.push((name.trim(), value.to_owned()));
    }
    Settings::load(&flags).map_err(|error| Error::BadSetting(error.to_string()))
}

/// A session that cannot open its first file ends for good, so the usual causes are found first.
fn check_folder(file: &Path) -> Result<(), Error> {
    let check = |folder| {
        fs::create_dir_all(folder)?;
        io::Result::Ok(access(folder, Access::WRITE_OK)?)
    };
    (file.parent().map_or(Ok(()), check))
        .map_err(|cause| Error::Failed(format!("cannot write {}: {cause}", file.display())))
}

/// The hooks and threads of the first trace serve the later ones.
fn check_unchanged(first: &Settings, next: &Settings) -> Result<(), Error> {
    let allowed = Settings {
        output: next.output.clone(),
        paused: next.paused,
        ..first.clone()
    };
    let cause = "only the settings output and paused can differ from those of the first trace";
    (allowed == *next)
        .then_some(())
        .ok_or_else(|| Error::BadSetting(cause.into()))
}

/// The tracer attaches to ROCm in its hook on `hsa_init`. A ROCr that is running only counts a
/// second such call.
fn join_if_running(library: &Library) {
    type Call = unsafe extern "C-unwind" fn() -> u32;
    type GetInfo = unsafe extern "C-unwind" fn(u32, *mut u16) -> u32;
    const SUCCESS: u32 = 0;
    const MAJOR_VERSION: u32 = 0;
    let (Some(get_info), Some(shut_down), Ok(path)) = (
        library.symbol(c"hsa_system_get_info"),
        library.symbol(c"hsa_shut_down"),
        CString::new(library.path().as_os_str().as_bytes()),
    ) else {
        return;
    };
    // SAFETY: the types are those of ROCr's functions, and the handle keeps it loaded.
    unsafe {
        let call = |function| mem::transmute::<NonNull<c_void>, Call>(function)();
        if mem::transmute::<NonNull<c_void>, GetInfo>(get_info)(MAJOR_VERSION, &mut 0) != SUCCESS {
            return;
        }
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if !handle.is_null() {
            if look_up(handle, c"hsa_init").map(call) == Some(SUCCESS) {
                call(shut_down);
            }
            libc::dlclose(handle);
        }
    }
}
