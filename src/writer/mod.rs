//! The thread that moves records from the rings through the timeline into the trace.

mod checkpoint;
mod control;
mod drain;
mod folder;
pub mod recovery;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rocsys_settings::Settings;

use crate::{
    os::clock::Moment,
    output::{self, Bookmark, Output, notes::Note},
    ring::Consumer,
    timeline::{Catalog, Ending, State, Timeline, Totals},
};
use checkpoint::Saver;
pub use control::{Control, Errand, Phase};
pub use folder::Folder;

/// A killed process's trace lacks about this much.
const LONGEST_NAP: Duration = Duration::from_millis(20);
const SHORTEST_NAP: Duration = Duration::from_micros(200);
/// Recovery converts ticks at the rate known at the last checkpoint, so that must be recent.
const CHECKPOINT_PERIOD: Duration = Duration::from_millis(250);
/// A runtime thread may deliver GPU records just after the program's last synchronisation.
const LATE_RECORD_WAIT: Duration = Duration::from_millis(30);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Output(#[from] output::Error),
    #[error("the tracer's memory was overwritten")]
    Damaged,
    #[error("the tracer failed")]
    Failed,
}

/// What a writer starts from. Making it saves the first checkpoint, so that all that is recorded
/// from then on can be recovered.
pub struct Start {
    state: State,
    bookmark: Bookmark,
    recovery: Option<(Folder, Saver)>,
}

impl Start {
    pub fn new(state: State, bookmark: Bookmark, folder: Option<Folder>) -> Self {
        let recovery = folder.and_then(|folder| {
            let mut saver = Saver::new(folder.path());
            let saved = saver.save((&Catalog::default(), &state), &bookmark, &[]);
            saver.close_files();
            saved
                .inspect_err(|_| folder.remove())
                .ok()
                .map(|()| (folder, saver))
        });
        Self {
            state,
            bookmark,
            recovery,
        }
    }
}

/// The writer's whole life.
pub fn run(start: Start, settings: &'static Settings, control: &'static Control) {
    let folder = start.recovery.as_ref().map(|(folder, _)| folder.clone());
    let _lock: Option<File> = folder.as_ref().and_then(|folder| folder.lock().ok()?);
    let life = AssertUnwindSafe(|| Writer::open(start, settings, control).map(Writer::work));
    match panic::catch_unwind(life).unwrap_or(Ok(Err(Error::Failed))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => control.send(Errand::Say(format!("recording has stopped: {error}"))),
        Err(error) => control.send(Errand::Refuse(error.to_string())),
    }
    if let Some(folder) = folder {
        folder.remove();
    }
    control.pool.close();
    control.change(
        &[
            Phase::Running,
            Phase::SealAsked,
            Phase::Sealed,
            Phase::EndAsked,
        ],
        Phase::Ended,
    );
}

struct Writer {
    timeline: Timeline,
    rings: Vec<Consumer<'static>>,
    recovery: Option<(Folder, Saver)>,
    checkpointed: Instant,
    settings: &'static Settings,
    control: &'static Control,
    /// Whether `run` will tell the user where the trace is.
    has_runner: bool,
    has_told_failure: bool,
}

impl Writer {
    fn open(
        start: Start,
        settings: &'static Settings,
        control: &'static Control,
    ) -> Result<Self, Error> {
        let output = observed_output(start.bookmark, control)?;
        let path = output.bookmark().path.clone();
        let mut writer = Self {
            timeline: Timeline::new(Catalog::default(), start.state, output),
            rings: Vec::new(),
            recovery: start.recovery,
            checkpointed: Instant::now(),
            settings,
            control,
            has_runner: false,
            has_told_failure: false,
        };
        writer.checkpoint();
        writer.has_runner = Note::Created { path }.leave(settings.run_dir.as_deref());
        Ok(writer)
    }

    fn work(mut self) -> Result<(), Error> {
        let (control, mut nap) = (self.control, SHORTEST_NAP);
        self.pass()?;
        Folder::remove_expired(&self.settings.recovery_dir);
        while !control.is(Phase::EndAsked) {
            let work = control.pool.work.count();
            // Napping until the fullest ring is a quarter full spares its thread from waking us.
            nap = match self.pass()? {
                0.25.. => SHORTEST_NAP.max(nap / 2),
                ..0.1 => LONGEST_NAP.min(nap * 2),
                _ => nap,
            };
            if control.is(Phase::SealAsked) {
                self.seal()?;
            } else if control.is(Phase::Running) {
                control.pool.work.wait(work, nap);
            }
        }
        self.end()
    }

    fn pass(&mut self) -> Result<f64, Error> {
        let horizon = Moment::now();
        self.control.pool.fetch_consumers(&mut self.rings);
        let fullest = drain::pass(&mut self.timeline, &mut self.rings, Some(horizon))
            .map_err(|_| Error::Damaged)?;
        self.control.pool.beat();

        if let Some(failure) = self.timeline.output().failure()
            && !std::mem::replace(&mut self.has_told_failure, true)
        {
            self.say(format!(
                "{failure}; what follows is lost, and the program goes on"
            ));
            // Recovery would draw on, past the gap, as if there were none.
            self.give_up_recovery();
        }
        let is_due = self.checkpointed.elapsed() >= CHECKPOINT_PERIOD;
        if self.timeline.output().piece_is_full() {
            self.timeline.next_piece();
            self.checkpoint();
            self.timeline.open_piece();
        } else if is_due
            || self
                .rings
                .iter()
                .any(|ring| ring.held() > ring.memory().words() / 4)
        {
            self.checkpoint();
        }
        Ok(fullest)
    }

    fn checkpoint(&mut self) {
        let bookmark = self.timeline.output().bookmark().clone();
        if let Some((_, saver)) = &mut self.recovery {
            let positions: Vec<_> = self.rings.iter().map(Consumer::position).collect();
            if saver
                .save(self.timeline.saved(), &bookmark, &positions)
                .is_err()
            {
                self.give_up_recovery();
            }
        }
        self.rings.iter_mut().for_each(Consumer::free);
        self.control.note_freed(&bookmark);
        self.checkpointed = Instant::now();
    }

    fn give_up_recovery(&mut self) {
        if let Some((folder, _)) = self.recovery.take() {
            folder.remove();
        }
    }

    fn say(&self, message: String) {
        self.control.send(Errand::Say(message));
    }

    fn last_passes(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + LATE_RECORD_WAIT;
        self.pass()?;
        while self.timeline.awaits_gpu_records() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
            self.pass()?;
        }
        Ok(())
    }

    fn finish(&mut self, ending: Ending) {
        let totals = self.timeline.finish(ending, self.control.pool.dropped());
        let path = PathBuf::from(&self.timeline.output().bookmark().path);
        self.report(&path, &totals);
    }

    fn end(mut self) -> Result<(), Error> {
        self.last_passes()?;
        self.finish(Ending::Clean);
        Ok(())
    }

    /// Completes the trace for an `exec`, and takes that back if the process lives on.
    fn seal(&mut self) -> Result<(), Error> {
        self.last_passes()?;
        let bookmark = self.timeline.output().bookmark().clone();
        let saved = rmp_serde::to_vec(&self.timeline.saved()).map_err(|_| Error::Failed)?;
        self.finish(Ending::Exec);
        self.give_up_recovery();

        let control = self.control;
        control.change(&[Phase::SealAsked], Phase::Sealed);
        while control.is(Phase::Sealed) {
            control
                .pool
                .work
                .wait(control.pool.work.count(), LONGEST_NAP);
        }
        let (catalog, state) = rmp_serde::from_slice(&saved).map_err(|_| Error::Failed)?;
        self.timeline = Timeline::new(catalog, state, observed_output(bookmark, control)?);
        Ok(())
    }

    fn report(&self, path: &Path, totals: &Totals) {
        let (path, Totals { written, lost, .. }) = (path.display(), totals);
        if let Some(failure) = totals.failure.as_ref().filter(|_| !self.has_told_failure) {
            self.say(failure.to_string());
        }
        if *lost > 0 {
            self.say(format!(
                "{path} is not whole: {written} events written, {lost} lost"
            ));
        } else if !self.has_runner && !self.settings.quiet {
            self.say(format!("wrote {path} ({written} events)"));
        }
        if totals.uneven_replays > 0 {
            let replays = totals.uneven_replays;
            self.say(format!(
                "HIP reported only some of the kernels of {replays} graph replays"
            ));
        }
    }
}

fn observed_output(bookmark: Bookmark, control: &'static Control) -> Result<Output, Error> {
    Ok(Output::open(bookmark)?.observed_by(|bookmark| control.note_written(bookmark)))
}
