//! The tracer as a program's own library.
//!
//! The Rust functions call the C ones: those of `librocsys_perfetto.so` if that is loaded, and
//! otherwise the program's own copy. A process thus has one tracer.

pub mod c;
mod events;
mod traces;

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_int, c_void},
    marker::PhantomData,
    mem,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr::{self, NonNull},
    sync::{
        LazyLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use rustix::path::Arg;

/// Why a call failed. The text is a line for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    BadSetting(String),
    /// A trace is running already, or none is.
    #[error("{0}")]
    WrongState(String),
    /// The trace could not be written.
    #[error("{0}")]
    Failed(String),
}

fn look_up(scope: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string. Reading the error keeps it from the program.
    unsafe {
        NonNull::new(libc::dlsym(scope, name.as_ptr())).or_else(|| {
            libc::dlerror();
            None
        })
    }
}

macro_rules! calls {
    ($($export:ident = $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct Calls {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        static CALLS: LazyLock<Calls> = LazyLock::new(|| {
            let exported = || Some(Calls {$(
                $name: {
                    type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                    let name = CString::new(stringify!($export)).ok()?;
                    let address = look_up(libc::RTLD_DEFAULT, &name)?;
                    // SAFETY: the library exports it with this type.
                    unsafe { mem::transmute::<NonNull<c_void>, Function>(address) }
                },
            )*});
            exported().unwrap_or(Calls { $($name: c::$name,)* })
        });
    };
}
crate::with_c_functions!(calls);

fn outcome(code: c_int) -> Result<Option<PathBuf>, Error> {
    // SAFETY: the message lasts until this thread's next call that returns a code.
    let message = unsafe { CStr::from_ptr((CALLS.message)()) };
    let text = || message.to_string_lossy().into_owned();
    match code {
        c::OK => Ok((!message.is_empty()).then(|| OsStr::from_bytes(message.to_bytes()).into())),
        c::BAD_SETTING => Err(Error::BadSetting(text())),
        c::WRONG_STATE => Err(Error::WrongState(text())),
        _ => Err(Error::Failed(text())),
    }
}

/// Starts a trace. `settings` are names and values, and are stronger than the environment.
pub fn start(settings: &[(&str, &str)]) -> Result<(), Error> {
    let join = |(name, value): &(&str, &str)| {
        CString::new(format!("{name}={value}"))
            .map_err(|_| Error::BadSetting(format!("the setting {name:?} holds a NUL")))
    };
    let settings = settings.iter().map(join).collect::<Result<Vec<_>, _>>()?;
    let pointers = settings.iter().map(|setting| setting.as_ptr());
    let list: Vec<_> = pointers.chain([ptr::null()]).collect();
    // SAFETY: the list holds C strings, and ends with null.
    outcome(unsafe { (CALLS.start)(list.as_ptr()) }).map(drop)
}

/// Completes the trace, and gives its file if it has one. Another [`start`] may follow.
pub fn stop() -> Result<Option<PathBuf>, Error> {
    // SAFETY: it takes nothing.
    outcome(unsafe { (CALLS.stop)() })
}

/// Writes what the flight recorder keeps, or brings the trace file up to date. Gives the file.
pub fn snapshot() -> Result<Option<PathBuf>, Error> {
    // SAFETY: it takes nothing.
    outcome(unsafe { (CALLS.snapshot)() })
}

/// Pauses recording in the whole process. Pauses do not nest.
pub fn pause() {
    // SAFETY: it takes nothing.
    unsafe { (CALLS.pause)() }
}

pub fn resume() {
    // SAFETY: it takes nothing.
    unsafe { (CALLS.resume)() }
}

/// Whether an event of this thread would be recorded now.
#[inline]
pub fn is_recording() -> bool {
    // SAFETY: it takes nothing.
    unsafe { (CALLS.is_recording)() }
}

/// `None` if nothing is being recorded. A name ends at its first NUL.
#[inline]
fn named<T>(name: &str, record: impl FnOnce(*const c_char) -> T) -> Option<T> {
    let name = is_recording().then(|| name.split('\0').next())??;
    name.into_with_c_str(|name| Ok(record(name.as_ptr()))).ok()
}

/// A slice on its thread, which ends when this is dropped.
#[must_use = "the slice ends when this is dropped"]
pub struct Slice {
    token: Option<u32>,
    stays_on_its_thread: PhantomData<*const ()>,
}

#[inline]
pub fn slice(name: &str) -> Slice {
    Slice {
        // SAFETY: the name is a C string.
        token: named(name, |name| unsafe { (CALLS.begin)(name) }),
        stays_on_its_thread: PhantomData,
    }
}

impl Drop for Slice {
    #[inline]
    fn drop(&mut self) {
        if let Some(token) = self.token {
            // SAFETY: it takes any number.
            unsafe { (CALLS.end)(token) }
        }
    }
}

/// An instant on this thread.
#[inline]
pub fn mark(name: &str) {
    // SAFETY: the name is a C string.
    named(name, |name| unsafe { (CALLS.mark)(name) });
}

/// A mark with an arrow to the next one that has this `id`, on any thread.
#[inline]
pub fn flow(name: &str, id: u64) {
    // SAFETY: the name is a C string.
    named(name, |name| unsafe { (CALLS.flow)(name, id) });
}

/// The last mark of a [`flow`], whose `id` is then free for another.
#[inline]
pub fn flow_end(name: &str, id: u64) {
    // SAFETY: the name is a C string.
    named(name, |name| unsafe { (CALLS.flow_end)(name, id) });
}

/// A counter track under the process. It is usually a `static`.
#[repr(transparent)]
pub struct Counter<'a>(c::Counter, PhantomData<&'a CStr>);

// SAFETY: its pointers are shared references to text.
unsafe impl Send for Counter<'_> {}
// SAFETY: as above.
unsafe impl Sync for Counter<'_> {}

impl<'a> Counter<'a> {
    pub const fn new(name: &'a CStr, unit: &'a CStr) -> Self {
        let counter = c::Counter {
            name: name.as_ptr(),
            unit: unit.as_ptr(),
            state: AtomicU64::new(0),
        };
        Self(counter, PhantomData)
    }

    #[inline]
    pub fn set(&self, value: f64) {
        // SAFETY: the counter's texts outlive it.
        unsafe { (CALLS.counter_set)(&self.0, value) }
    }
}

/// Lets the tracer see libraries that the executable opens with `dlopen` after [`start`]. Write it
/// once, beside `main`.
#[macro_export]
macro_rules! follow_libraries {
    () => {
        #[unsafe(no_mangle)]
        extern "C" fn __gmon_start__() {
            $crate::library_is_starting();
        }
    };
}

/// The executable's `__gmon_start__` hides that of a preloaded library, so it passes the call on.
#[doc(hidden)]
pub fn library_is_starting() {
    const UNKNOWN: usize = 1;
    static NEXT: AtomicUsize = AtomicUsize::new(UNKNOWN);
    if NEXT.load(Relaxed) == UNKNOWN {
        let next = look_up(libc::RTLD_NEXT, c"__gmon_start__");
        NEXT.store(next.map_or(0, |next| next.as_ptr() as usize), Relaxed);
    }
    // SAFETY: it is null or a function that takes nothing.
    let next = unsafe { mem::transmute::<usize, Option<extern "C" fn()>>(NEXT.load(Relaxed)) };
    if let Some(next) = next {
        next();
    }
    rocsys_rebind::refresh();
}
