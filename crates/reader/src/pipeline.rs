//! Runs the reading on all cores. Each thread takes a chunk through every stage, and waits for the
//! chunk before it only at the stages that need file order.

use crate::batch::Batch;
use crate::chunks::{self, Chunk, Chunks, Inflater};
use crate::decode::{Decoded, Decoder};
use crate::error::{Damage, Error, Stop};
use crate::files::Trace;
use crate::process::Outcome;
use crate::stitch::Stitcher;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard};
use std::thread;

/// Lets a batch's visitor do parts of its work in file order.
pub struct Turn {
    before: Receiver<()>,
    after: Sender<()>,
}

impl Turn {
    /// Runs `work` once every earlier batch has run its own. A visitor may call this several times:
    /// its nth call follows the nth calls of the batches before.
    pub fn in_order<S, T>(&mut self, state: &Mutex<S>, work: impl FnOnce(&mut S) -> T) -> T {
        // Either end is gone when its batch is finished, and then there is nothing to wait for.
        self.before.recv().ok();
        let result = work(&mut lock(state));
        self.after.send(()).ok();
        result
    }

    /// Says that this batch has no more work in order, so that later ones need not wait for the rest.
    pub fn leave(&mut self) {
        *self = Self::alone();
    }

    fn alone() -> Self {
        Self {
            before: channel().1,
            after: channel().0,
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Later batches take our end as the end of all that came before.
        while self.before.recv().is_ok() {}
    }
}

fn lock<S>(state: &Mutex<S>) -> MutexGuard<'_, S> {
    state.lock().expect("another reading thread panicked")
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Everything,
    Heads,
    HeadsAndTails,
}

struct Job {
    number: u64,
    file: usize,
    chunk: Chunk,
    decoder_before: Receiver<Decoder>,
    decoder_after: Sender<Decoder>,
}

/// Hands out the chunks in order, with one file open at a time.
struct Jobs<'a> {
    trace: &'a Trace,
    extent: Extent,
    file: usize,
    chunks: Option<Chunks<'a>>,
    head_bytes: usize,
    count: u64,
    last_turn: Receiver<()>,
    last_decoder: Receiver<Decoder>,
}

/// A file's head is its chunks up to the one that passes this size.
const HEAD_BYTES: usize = 64;

impl Jobs<'_> {
    fn next_chunk(&mut self) -> Result<Option<Chunk>, Error> {
        while let Some(file) = self.trace.files.get(self.file) {
            let chunks = match &mut self.chunks {
                Some(chunks) => chunks,
                None => {
                    (self.last_decoder, self.head_bytes) = (channel().1, 0);
                    self.chunks.insert(Chunks::open(file)?)
                }
            };
            let in_head = self.head_bytes < HEAD_BYTES;
            if (in_head || self.extent != Extent::Heads)
                && let Some(chunk) = chunks.next()?
            {
                self.head_bytes += chunk.bytes.len();
                if in_head && self.head_bytes >= HEAD_BYTES && self.extent == Extent::HeadsAndTails
                {
                    chunks.skip_to_last_epoch()?;
                }
                return Ok(Some(chunk));
            }
            self.next_file();
        }
        Ok(None)
    }

    fn next_file(&mut self) {
        self.chunks = None;
        self.file += 1;
    }

    fn next(&mut self) -> Result<Option<(Job, Turn)>, Error> {
        let Some(chunk) = self.next_chunk()? else {
            return Ok(None);
        };
        let ((after, next_turn), (decoder_after, next_decoder)) = (channel(), channel());
        let before = std::mem::replace(&mut self.last_turn, next_turn);
        let decoder_before = std::mem::replace(&mut self.last_decoder, next_decoder);
        self.count += 1;
        let job = Job {
            number: self.count,
            file: self.file,
            chunk,
            decoder_before,
            decoder_after,
        };
        Ok(Some((job, Turn { before, after })))
    }
}

impl Job {
    /// Returns why the file cannot be read on, and from which offset.
    fn decode(self, inflater: &mut Inflater, out: &mut Decoded) -> Option<(u64, Stop)> {
        let Chunk {
            offset,
            bytes,
            stop,
        } = self.chunk;
        out.reset(self.number);
        out.batch.stored_bytes = bytes.len() as u64;
        let inflated = match stop.map_or_else(|| inflater.inflate(&bytes), Err) {
            Ok(inflated) => inflated,
            Err(stop) => return Some((offset, stop)),
        };
        let packets = inflated.unwrap_or(&bytes);
        let mut decoder = if chunks::starts_epoch(packets) {
            Decoder::default()
        } else {
            self.decoder_before.recv().unwrap_or_default()
        };
        let failure = decoder.decode(packets, out).err();
        self.decoder_after.send(decoder).ok();
        failure.map(|(decoded, stop)| {
            (
                offset
                    + if inflated.is_some() {
                        0
                    } else {
                        decoded as u64
                    },
                stop,
            )
        })
    }
}

#[derive(Default)]
struct Joined {
    stitcher: Stitcher,
    /// Chunks of the files before this one are dropped: they follow damage or an error.
    first_readable: usize,
}

impl Joined {
    /// Returns whether the batch is to be visited.
    fn add(
        &mut self,
        trace: &Trace,
        (file, offset): (usize, u64),
        decoded: &mut Decoded,
        stop: Option<(u64, Stop)>,
    ) -> Result<bool, Error> {
        if file < self.first_readable {
            return Ok(false);
        }
        let stitched = self.stitcher.stitch(decoded);
        let path = || trace.files[file].path.clone();
        match stitched.err().map(|limit| (offset, limit.into())).or(stop) {
            None => {}
            Some((offset, Stop::Flaw(flaw))) => {
                self.first_readable = file + 1;
                self.stitcher.outcome.damage.push(Damage {
                    path: path(),
                    offset,
                    flaw,
                });
            }
            Some((offset, Stop::Limit(limit))) => {
                self.first_readable = usize::MAX;
                return Err(Error::PastLimit {
                    path: path(),
                    offset,
                    limit,
                });
            }
        }
        Ok(true)
    }
}

impl Trace {
    /// Calls `visit` for each batch, on several threads at once. Its first error ends the reading.
    pub fn read<E>(
        &self,
        visit: impl Fn(&Batch, &mut Turn) -> Result<(), E> + Sync,
    ) -> Result<Outcome, E>
    where
        E: From<Error> + Send,
    {
        self.read_extent(Extent::Everything, visit)
    }

    /// Calls `visit` for each batch, in file order.
    pub fn for_each(&self, visit: impl FnMut(&Batch) + Send) -> Result<Outcome, Error> {
        let visit = Mutex::new(visit);
        self.read(|batch, turn| {
            turn.in_order(&visit, |visit| visit(batch));
            Ok(())
        })
    }

    /// What the start of each file says: in the tracer's own files, the first `Trace start`.
    pub fn heads(&self) -> Result<Outcome, Error> {
        self.read_extent(Extent::Heads, |_, _| Ok(()))
    }

    /// What the start and, if it is compressed, the last epoch of each file say. That is enough for
    /// [`crate::Process::start`] and [`crate::Process::end`]; the counts of events mean nothing.
    pub fn heads_and_tails(&self) -> Result<Outcome, Error> {
        self.read_extent(Extent::HeadsAndTails, |_, _| Ok(()))
    }

    fn read_extent<E>(
        &self,
        extent: Extent,
        visit: impl Fn(&Batch, &mut Turn) -> Result<(), E> + Sync,
    ) -> Result<Outcome, E>
    where
        E: From<Error> + Send,
    {
        let jobs = Mutex::new(Jobs {
            trace: self,
            extent,
            file: 0,
            chunks: None,
            head_bytes: 0,
            count: 0,
            last_turn: channel().1,
            last_decoder: channel().1,
        });
        let joined = Mutex::new(Joined::default());
        let work = || -> Result<(), E> {
            let (mut inflater, mut decoded) = (Inflater::new(), Decoded::default());
            loop {
                let Some((job, mut turn)) = lock(&jobs).next()? else {
                    return Ok(());
                };
                let place = (job.file, job.chunk.offset);
                let stop = job.decode(&mut inflater, &mut decoded);
                if turn.in_order(&joined, |joined| {
                    joined.add(self, place, &mut decoded, stop)
                })? {
                    visit(&decoded.batch, &mut turn)?;
                } else {
                    let mut jobs = lock(&jobs);
                    if jobs.file == place.0 {
                        jobs.next_file();
                    }
                }
            }
        };
        let work = || work().inspect_err(|_| lock(&jobs).file = self.files.len());

        let cores = thread::available_parallelism().map_or(1, usize::from);
        let helpers = (cores - 1).min((self.bytes() >> 16) as usize);
        thread::scope(|scope| {
            // Where no more threads can be had, those that there are do the work.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (0..helpers).map_while(spawn).collect();
            let join = |helper: thread::ScopedJoinHandle<_>| {
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            let own = work();
            helpers.into_iter().map(join).fold(own, Result::and)
        })?;

        let (unfinished, outcome) = std::mem::take(&mut *lock(&joined)).stitcher.finish();
        visit(&unfinished, &mut Turn::alone())?;
        Ok(outcome)
    }
}
