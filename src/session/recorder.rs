//! A thread's way into its ring. After its first record, and while the writer keeps up, nothing
//! here locks, allocates or enters the kernel.

use std::{
    cell::{Cell, UnsafeCell},
    ffi::c_void,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering, compiler_fence},
    },
};

use zerocopy::IntoBytes;

use super::gate;
use crate::{
    os::{shielded, thread::Name},
    record::{Body, CallTag, Kind, MAX_TEXT_BYTES},
    ring::Channel,
};

/// A thread takes this many correlation ids at a time.
const ID_BLOCK: u64 = 1024;
static NEXT_ID_BLOCK: AtomicU64 = AtomicU64::new(0);

pub struct Recorder {
    /// Set while the tracer runs on this thread, so that a signal handler or an allocator that
    /// calls back into it is turned away.
    busy: Cell<bool>,
    channel: UnsafeCell<Option<Channel>>,
    last_id: Cell<u64>,
    tid: Cell<u32>,
    /// The program has given the thread a name for the trace.
    is_named: Cell<bool>,
}

thread_local! {
    // It has no destructor, because other destructors may still make traced calls.
    static RECORDER: ManuallyDrop<Recorder> = const { ManuallyDrop::new(Recorder::new(None)) };
}

impl Recorder {
    pub(super) const fn new(channel: Option<Channel>) -> Self {
        Self {
            busy: Cell::new(false),
            channel: UnsafeCell::new(channel),
            last_id: Cell::new(0),
            tid: Cell::new(0),
            is_named: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: it lives as long as its thread, and a reference to it cannot leave the thread.
        RECORDER.with(|recorder| unsafe { &*std::ptr::from_ref::<Self>(recorder) })
    }

    pub fn tid(&self) -> u32 {
        if self.tid.get() == 0 {
            self.tid.set(gate::own_tid());
        }
        self.tid.get()
    }

    /// An id that no other call of this process has. It is never 0.
    #[inline(always)]
    pub fn next_correlation(&self) -> u64 {
        let mut last = self.last_id.get();
        if last.is_multiple_of(ID_BLOCK) {
            last = NEXT_ID_BLOCK.fetch_add(ID_BLOCK, Ordering::Relaxed);
        }
        self.last_id.set(last + 1);
        last + 1
    }

    /// Runs `work` as the tracer, unless the tracer is running on this thread already.
    #[inline]
    pub(super) fn exclusively<T>(&self, work: impl FnOnce(&mut Option<Channel>) -> T) -> Option<T> {
        self.enter().as_deref_mut().map(work)
    }

    /// The thread's channel, unless the tracer is running on this thread already.
    #[inline(always)]
    fn enter(&self) -> Option<Busy<'_>> {
        if self.busy.replace(true) {
            return None;
        }
        compiler_fence(Ordering::SeqCst);
        Some(Busy(self))
    }

    /// As `enter`, for a record of this kind. The channel is opened if need be.
    #[inline(always)]
    fn enter_for(&self, kind: Kind) -> Option<Busy<'_>> {
        match self.enter() {
            Some(busy) if busy.is_some() => Some(busy),
            busy => self.attach(busy, kind),
        }
    }

    /// Writes a record whose body `fill` provides.
    #[inline(always)]
    pub fn write(&self, kind: Kind, tag: u32, words: usize, fill: impl FnOnce(&mut [u64])) {
        if let Some(Some(channel)) = self.enter_for(kind).as_deref_mut() {
            channel.write(kind, tag, words, fill);
        }
    }

    #[inline(always)]
    pub fn write_words(&self, kind: Kind, tag: u32, words: &[u64]) {
        self.write(kind, tag, words.len(), |body| body.copy_from_slice(words));
    }

    #[inline(always)]
    pub fn write_body<B: Body>(&self, body: &B) {
        self.write(B::KIND, 0, B::WORDS, |words| {
            words.as_mut_bytes().copy_from_slice(body.as_bytes())
        });
    }

    /// Writes `words` and then text from the program.
    #[inline]
    pub fn write_text(&self, kind: Kind, words: &[u64], text: &[u8]) {
        if let Some(Some(channel)) = self.enter_for(kind).as_deref_mut() {
            channel.write_bytes(kind, words, cut(text));
        }
    }

    /// Begins a call. `fill` provides a word for each parameter.
    #[inline(always)]
    pub fn begin(
        &self,
        tag: CallTag,
        correlation: u64,
        words: usize,
        fill: impl FnOnce(&mut [u64]),
    ) {
        self.write(
            Kind::Begin,
            tag.into(),
            1 + words,
            #[inline(always)]
            |body| {
                if let [id, arguments @ ..] = body {
                    *id = correlation;
                    fill(arguments);
                }
            },
        );
    }

    /// Begins a call that has text parameters. `texts` gives each one's place among the `words`,
    /// in order.
    pub fn begin_with_texts(
        &self,
        tag: CallTag,
        correlation: u64,
        words: &[u64],
        texts: &[(usize, &[u8])],
    ) {
        let text_bytes: usize = texts.iter().map(|(_, text)| cut(text).len()).sum();
        self.begin(
            tag,
            correlation,
            words.len() + text_bytes.div_ceil(8),
            |body| {
                let (arguments, rest) = body.split_at_mut(words.len());
                arguments.copy_from_slice(words);
                let mut rest = rest.as_mut_bytes();
                for &(index, text) in texts {
                    let (place, after) = rest.split_at_mut(cut(text).len());
                    place.copy_from_slice(cut(text));
                    (arguments[index], rest) = (place.len() as u64, after);
                }
            },
        );
    }

    /// Ends the innermost call, with a word for each of its function's results.
    #[inline(always)]
    pub fn end(&self, results: &[u64]) {
        self.write_words(Kind::End, 0, results);
    }

    /// Names this thread's track.
    pub fn name_thread(&self, name: &[u8]) {
        self.is_named.set(true);
        self.write_text(Kind::Thread, &[self.tid().into()], name);
    }

    #[cold]
    #[inline(never)]
    fn attach<'a>(&self, mut busy: Option<Busy<'a>>, kind: Kind) -> Option<Busy<'a>> {
        if let Some(channel) = busy.as_deref_mut() {
            shielded(|| {
                *channel = super::open_channel();
                self.greet(channel);
                detach_at_thread_exit();
            });
        }
        let busy = busy.filter(|busy| busy.is_some());
        if busy.is_none() && kind.is_event() {
            super::count_dropped();
        }
        busy
    }

    fn greet(&self, channel: &mut Option<Channel>) {
        if let Some(channel) = channel {
            channel.greet(self.tid(), Name::own());
        }
    }

    /// Whether it has a ring, and is not in the middle of using it.
    pub(super) fn is_ready(&self) -> bool {
        self.exclusively(|channel| channel.is_some()) == Some(true)
    }

    pub(super) fn lend_to_this_thread(&self) {
        self.tid.set(0);
        self.exclusively(|channel| self.greet(channel));
    }

    /// Gives the ring back, with the name that the thread has by now.
    fn detach(&self) {
        self.exclusively(|channel| {
            if !self.is_named.get() {
                self.greet(channel);
            }
            channel.take().map(Channel::close)
        });
    }

    /// In a forked child, the ring is the parent's and must be left alone. False if it is in use.
    pub(super) fn forget_parent(&self) -> bool {
        self.tid.set(0);
        self.is_named.set(false);
        self.exclusively(|channel| *channel = None).is_some()
    }
}

/// The tracer's turn on a thread.
struct Busy<'a>(&'a Recorder);

impl Deref for Busy<'_> {
    type Target = Option<Channel>;

    #[inline(always)]
    fn deref(&self) -> &Option<Channel> {
        // SAFETY: only this thread has the recorder, and it has one turn at a time.
        unsafe { &*self.0.channel.get() }
    }
}

impl DerefMut for Busy<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Option<Channel> {
        // SAFETY: as above.
        unsafe { &mut *self.0.channel.get() }
    }
}

impl Drop for Busy<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        self.0.busy.set(false);
    }
}

/// Cuts text to the limit, between characters if it is UTF-8.
#[inline]
fn cut(text: &[u8]) -> &[u8] {
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    let starts_character = |&end: &usize| text[end] & 0xc0 != 0x80;
    let end = (MAX_TEXT_BYTES - 3..=MAX_TEXT_BYTES)
        .rev()
        .find(starts_character);
    &text[..end.unwrap_or(MAX_TEXT_BYTES)]
}

/// A key's destructor runs after those of C++ and Rust thread-locals, and again if one of the
/// other keys' destructors makes a traced call.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// Done at load, because a `fork` in the middle of it would leave the child waiting for its end.
pub(super) fn prepare() {
    extern "C" fn detach(_: *mut c_void) {
        shielded(|| Recorder::current().detach());
    }
    let mut key = 0;
    // SAFETY: the pointer is valid, and the library is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(detach)) } == 0 {
        KEY.get_or_init(|| key);
    }
}

fn detach_at_thread_exit() {
    if let Some(&key) = KEY.get() {
        // SAFETY: the key exists, and its value only has to be other than null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}
