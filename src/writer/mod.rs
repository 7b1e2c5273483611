//! The thread that moves records from the rings through the timeline into the trace.

mod aside;
mod checkpoint;
mod control;
mod drain;
mod folder;
pub mod recovery;
mod requests;
mod services;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    mem,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rocsys_settings::Settings;

use crate::{
    os::clock::Moment,
    output::{self, Bookmark, Output, Recording, trace_config},
    ring::Consumer,
    timeline::{Catalog, Ending, State, Timeline, Totals},
};
use checkpoint::Saver;
pub use control::{Control, Errand, Phase};
pub use folder::Folder;
use services::Services;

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
    #[error(transparent)]
    Config(#[from] trace_config::Error),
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
    /// The time before all events, if they go to tracing services too.
    services_since_ns: Option<u64>,
}

impl Start {
    pub fn new(
        state: State,
        bookmark: Bookmark,
        folder: Option<Folder>,
        services_since_ns: Option<u64>,
    ) -> Self {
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
            services_since_ns,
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
    services: Option<Services>,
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
        let serve = |since_ns| Services::start(&start.bookmark, since_ns, settings, control);
        let services = start.services_since_ns.map(serve).transpose()?;
        let output = observed_output(start.bookmark, control)?;
        let bookmark = output.bookmark().clone();
        let mut writer = Self {
            timeline: Timeline::new(Catalog::default(), start.state, output),
            rings: Vec::new(),
            recovery: start.recovery,
            services,
            checkpointed: Instant::now(),
            settings,
            control,
            has_runner: false,
            has_told_failure: false,
        };
        writer.checkpoint();
        if !bookmark.is_closed {
            writer.note_created(&bookmark);
        }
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
            self.serve_requests()?;
            if control.is(Phase::SealAsked) {
                self.seal()?;
            } else if control.is(Phase::Running) {
                control.pool.work.wait(work, nap);
            }
        }
        self.end()
    }

    fn pass(&mut self) -> Result<f64, Error> {
        // In this order, a recording gets all events from its start, and all up to a flush or a stop.
        (self.timeline.output().recordings.iter()).for_each(Recording::listen);
        let horizon = Moment::now();
        if let Some(services) = &mut self.services {
            services.admit(&mut self.timeline);
        }
        self.control.pool.fetch_consumers(&mut self.rings);
        let fullest = drain::pass(&mut self.timeline, &mut self.rings, Some(horizon))
            .map_err(|_| Error::Damaged)?;
        self.control.pool.beat();
        if let Some(services) = &mut self.services {
            services.after_pass(&mut self.timeline)?;
        }
        self.turn_flight_recorder();

        if let Some(failure) = self.timeline.output().failure()
            && !mem::replace(&mut self.has_told_failure, true)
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
            self.for_the_file_alone(|writer| writer.timeline.open_piece());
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

    fn for_the_file_alone(&mut self, draw: impl FnOnce(&mut Self)) {
        let recordings = mem::take(&mut self.timeline.break_epoch().recordings);
        draw(self);
        self.timeline.break_epoch().recordings = recordings;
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

    fn end_services(&mut self, ending: Ending) -> Result<(), Error> {
        let services = self.services.as_mut();
        services.map_or(Ok(()), |services| services.end(&mut self.timeline, ending))
    }

    fn finish(&mut self, ending: Ending) {
        let output = self.timeline.break_epoch();
        if output.bookmark().is_closed {
            return;
        }
        output.land();
        let dropped = self.control.pool.dropped() - output.bookmark().dropped_before;
        let totals = self.timeline.finish(ending, dropped);
        let path = PathBuf::from(&self.timeline.output().bookmark().path);
        self.report(&path, &totals);
    }

    fn end(mut self) -> Result<(), Error> {
        self.last_passes()?;
        self.end_services(Ending::Clean)?;
        self.finish(Ending::Clean);
        Ok(())
    }

    /// Completes the trace for an `exec`, and takes that back if the process lives on.
    fn seal(&mut self) -> Result<(), Error> {
        self.last_passes()?;
        self.end_services(Ending::Exec)?;
        let bookmark = self.timeline.output().bookmark().clone();
        let saved = rmp_serde::to_vec(&self.timeline.saved()).map_err(|_| Error::Failed)?;
        self.for_the_file_alone(|writer| writer.finish(Ending::Exec));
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
        let output = aside::into_output(&mut self.timeline).back_at(bookmark)?;
        self.timeline = Timeline::new(catalog, state, output);
        (self.services.as_mut()).map_or(Ok(()), Services::start_own_session)
    }

    fn report(&self, path: &Path, totals: &Totals) {
        if let Some(failure) = totals.failure.as_ref().filter(|_| !self.has_told_failure) {
            self.say(failure.to_string());
        }
        if let Some(line) = summary(path, totals, self.has_runner || self.settings.quiet) {
            self.say(line);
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

fn summary(trace: &Path, totals: &Totals, only_problems: bool) -> Option<String> {
    let (trace, Totals { written, lost, .. }) = (trace.display(), totals);
    match lost {
        0 if only_problems => None,
        0 => Some(format!("wrote {trace} ({written} events)")),
        _ => Some(format!(
            "{trace} is not whole: {written} events written, {lost} lost"
        )),
    }
}
