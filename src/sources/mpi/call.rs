//! A call that is under way: its arguments, and its slice.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{
    SHOWS_CALLS,
    abi::{Abi, Status},
    hooks::{self, Frame, Function},
    table::{Arg, Entry},
};
use crate::{
    os::shielded,
    record::{ABSENT, Api, FunctionId, Kind},
    session::{self, Recorder},
    sources::functions,
};

/// A slice's arguments. Those that are `ABSENT` are left out.
#[derive(Clone, Copy)]
pub struct Labels {
    pub bytes: u64,
    pub comm: u64,
    pub seq: u64,
    pub ranks: u64,
    pub rank: u64,
    /// Or the root.
    pub peer: u64,
    pub tag: u64,
}

impl Labels {
    pub const NONE: Self = Self {
        bytes: ABSENT,
        comm: ABSENT,
        seq: ABSENT,
        ranks: ABSENT,
        rank: ABSENT,
        peer: ABSENT,
        tag: ABSENT,
    };

    #[inline(always)]
    fn words(self) -> [u64; 7] {
        [
            self.bytes, self.comm, self.seq, self.ranks, self.rank, self.peer, self.tag,
        ]
    }
}

/// Wildcards and the null process are negative in every ABI.
#[inline(always)]
pub fn unless_negative(number: i32) -> u64 {
    u64::try_from(number).unwrap_or(ABSENT)
}

pub struct Call<'a> {
    pub entry: &'static Entry,
    real: Function,
    frame: &'a mut Frame,
    /// Set from a recorded beginning until its end.
    recorder: Option<&'static Recorder>,
    result: u64,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(entry: &'static Entry, real: Function, frame: &'a mut Frame) -> Self {
        Self {
            entry,
            real,
            frame,
            recorder: None,
            result: 0,
        }
    }

    #[inline(always)]
    pub fn word(&self, arg: Arg) -> Option<u64> {
        self.frame.get(self.entry.place(arg)).copied()
    }

    #[inline(always)]
    pub fn has(&self, arg: Arg) -> bool {
        self.word(arg).is_some()
    }

    /// -1 if the function has no such parameter.
    #[inline(always)]
    pub fn int(&self, arg: Arg) -> i32 {
        self.word(arg).map_or(-1, |word| word as i32)
    }

    /// Element `index` of the array that the argument points to. `None` for a null pointer.
    ///
    /// # Safety
    /// MPI itself would read or write a `T` there.
    #[inline(always)]
    pub unsafe fn element<T>(&self, arg: Arg, index: usize) -> Option<T> {
        let array = self.word(arg).filter(|&address| address != 0)? as *const T;
        // SAFETY: as the caller promises.
        Some(unsafe { array.add(index).read_unaligned() })
    }

    /// As `element`, for an array of handles.
    ///
    /// # Safety
    /// MPI itself would read or write a handle there.
    #[inline(always)]
    pub unsafe fn handle_at(&self, abi: &Abi, arg: Arg, index: usize) -> Option<u64> {
        // SAFETY: as the caller promises.
        unsafe {
            match abi.has_narrow_handles() && !matches!(arg, Arg::NewFile | Arg::OldFile) {
                true => self.element::<u32>(arg, index).map(u64::from),
                false => self.element(arg, index),
            }
        }
    }

    /// The handle that a parameter for one handle points to.
    #[inline(always)]
    pub fn handle_in(&self, abi: &Abi, arg: Arg) -> Option<u64> {
        use Arg::*;
        assert!(matches!(
            arg,
            New | NewFile | Old | OldFile | Request | Message
        ));
        // SAFETY: each of these points to a handle.
        unsafe { self.handle_at(abi, arg, 0) }
    }

    /// After a call that succeeded: false if it is a test that found nothing.
    #[inline(always)]
    pub fn is_flagged(&self) -> bool {
        // SAFETY: the parameter points to an integer.
        unsafe { self.element::<i32>(Arg::Flag, 0) != Some(0) }
    }

    /// The bytes of `count` elements of `datatype`. Without a count it is one element.
    #[inline(always)]
    pub fn bytes(&self, abi: &Abi, count: Arg, datatype: Arg) -> u64 {
        let count = match self.word(count) {
            Some(word) if self.entry.is_large => word as i64,
            Some(word) => (word as i32).into(),
            None => 1,
        };
        self.word(datatype)
            .map_or(0, |datatype| abi.bytes(count, datatype))
    }

    /// Whether the program has asked MPI for no status.
    #[inline(always)]
    pub fn ignores_status(&self, abi: &Abi) -> bool {
        self.word(Arg::Status) == Some(abi.status_ignore)
    }

    /// Forwards the call, with `spare` for the statuses if the program ignores them. The result
    /// is as that of `forward`.
    ///
    /// # Safety
    /// `spare` has room for as many statuses as the call fills, and outlives calls of `status`.
    #[inline(always)]
    pub unsafe fn forward_with_statuses(&mut self, abi: &Abi, spare: *mut [u64; 3]) -> bool {
        if self.ignores_status(abi) {
            // A parameter's place on the stack is the callee's to change.
            self.frame[self.entry.place(Arg::Status)] = spare as u64;
        }
        self.forward()
    }

    /// # Safety
    /// MPI has filled that status.
    #[inline(always)]
    pub unsafe fn status(&self, abi: &Abi, index: usize) -> Option<Status> {
        let array = self.word(Arg::Status).filter(|&address| address > 1)?;
        // SAFETY: as the caller promises.
        Some(unsafe { abi.status(array as *const u32, index) })
    }

    /// Forwards a call that fills one status, and returns that if it did.
    #[inline(always)]
    pub fn forward_for_status(&mut self, abi: &Abi) -> Option<Status> {
        let mut spare = [0; 3];
        // SAFETY: there is room for one, which is read only if MPI says that it is filled.
        unsafe {
            let succeeded = self.forward_with_statuses(abi, &raw mut spare);
            let is_filled = succeeded && self.is_flagged() || abi.is_truncation(self.result);
            is_filled.then(|| self.status(abi, 0))?
        }
    }

    /// Calls the real function. True if it succeeded.
    #[inline(always)]
    pub fn forward(&mut self) -> bool {
        self.result = hooks::forward(self.real, self.frame);
        self.succeeded()
    }

    #[inline(always)]
    pub fn succeeded(&self) -> bool {
        self.result as u32 == 0
    }

    pub fn result(&self) -> u64 {
        self.result
    }

    #[inline(always)]
    pub fn begin(&mut self, labels: Labels) {
        self.begin_with(labels.words());
    }

    /// For a call whose slice has no labels.
    #[inline(always)]
    pub fn begin_plain(&mut self) {
        self.begin_with([]);
    }

    #[inline(always)]
    fn begin_with<const N: usize>(&mut self, words: [u64; N]) {
        if session::is_recording() && SHOWS_CALLS.load(Ordering::Relaxed) && is_started() {
            let recorder = Recorder::current();
            begin(recorder, self.entry.function, words);
            self.recorder = Some(recorder);
        }
    }

    /// Ends the slice. `late` holds the function's results after the first.
    #[inline(always)]
    pub fn end<const N: usize>(&mut self, late: [u64; N]) {
        if let Some(recorder) = self.recorder.take() {
            recorder.write(Kind::End, 0, 1 + N, |words| {
                words[0] = self.result;
                words[1..].copy_from_slice(&late);
            });
        }
    }

    /// Ends the slice, and counts the bytes unless the call failed.
    #[inline(always)]
    pub fn end_with_traffic(&mut self, sent: u64, received: u64) {
        self.end(if self.succeeded() {
            [sent, received]
        } else {
            [0, 0]
        });
    }

    /// Records the call without reading any argument.
    pub fn record_plain(&mut self) {
        match self.entry.role.has_labels() {
            true => self.begin(Labels::NONE),
            false => self.begin_plain(),
        }
        self.forward();
        self.end([]);
    }

    /// Puts a slice for one message inside the call's own.
    pub fn show_message(&self, function: FunctionId, labels: Labels, traffic: [u64; 2]) {
        if let Some(recorder) = self.recorder {
            begin(recorder, function, labels.words());
            recorder.end(&traffic);
        }
    }
}

/// An exception from an error handler ends the call too.
impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(recorder) = self.recorder {
            recorder.end(&[]);
        }
    }
}

#[inline(always)]
fn begin<const N: usize>(recorder: &Recorder, function: FunctionId, words: [u64; N]) {
    let correlation = recorder.next_correlation();
    recorder.begin(function.into(), correlation, N, |body| {
        body.copy_from_slice(&words)
    });
}

/// Starts the session at the first call.
#[inline(always)]
fn is_started() -> bool {
    static STARTED: AtomicBool = AtomicBool::new(false);
    #[cold]
    fn start() -> bool {
        // The table was declared when the hooks were installed.
        let started = shielded(|| functions::declare_and_start(Api::Mpi, Vec::new)) == Some(true);
        STARTED.store(started, Ordering::Release);
        started
    }
    STARTED.load(Ordering::Acquire) || start()
}
