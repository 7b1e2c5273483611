//! Serves the recordings of `traced` and of the in-process service, between the writer's passes.

use std::{
    fs,
    os::fd::IntoRawFd,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use cxx::SharedPtr;
use rocsys_settings::{ProcessFacts, Settings};

use super::{Control, Errand, Error, aside};
use crate::{
    bridge::service::{self, Contact, DataSource},
    output::{
        self, Bookmark, Output, Recording,
        notes::Note,
        trace_config::{self, DATA_SOURCE},
    },
    timeline::{Ending, Timeline, Totals},
};

/// How long the first events wait for a service to say whether it is recording.
const START_PATIENCE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_micros(500);
/// Other data sources may overwrite the start of a quiet process's epoch.
const EPOCH_PERIOD: Duration = Duration::from_secs(1);

/// A recording of the in-process service.
struct OwnSession {
    link: SharedPtr<service::Session>,
    path: PathBuf,
    has_runner: bool,
    /// Known once we have left it.
    totals: Option<Totals>,
}

pub struct Services {
    source: &'static DataSource,
    /// The binary config of backend inprocess, and the name that is wanted for its trace.
    own_plan: Option<(Vec<u8>, PathBuf)>,
    own: Option<OwnSession>,
    /// They join at the next pass.
    newcomers: Vec<Recording>,
    /// Before that there is nothing to open a recording with.
    has_drawn: bool,
    has_recorded: bool,
    epoch_started: Instant,
    origin_ns: u64,
    settings: &'static Settings,
    control: &'static Control,
}

impl Services {
    /// Starts the service's thread, and waits for the recordings that are running.
    pub fn start(
        bookmark: &Bookmark,
        origin_ns: u64,
        settings: &'static Settings,
        control: &'static Control,
    ) -> Result<Self, Error> {
        let own_path = match settings.backend.file {
            true => output::with_suffix(bookmark.path.as_ref(), "-inprocess"),
            false => bookmark.path.clone().into(),
        };
        let config = settings.trace_config.as_deref().map(trace_config::read);
        let mut services = Self {
            own_plan: config.transpose()?.map(|config| (config, own_path)),
            source: service::start_data_source(DATA_SOURCE, &ProcessFacts::current().tag),
            own: None,
            newcomers: Vec::new(),
            has_drawn: false,
            has_recorded: false,
            epoch_started: Instant::now(),
            origin_ns,
            settings,
            control,
        };
        services.start_own_session()?;
        if settings.backend.system {
            services.join_system();
        }
        Ok(services)
    }

    fn join_system(&self) {
        let (socket, source) = (self.source.join_system(), self.source);
        wait_briefly(|| source.system_contact() != Contact::Pending);
        if source.system_contact() != Contact::Made {
            self.say(format!(
                "traced does not answer at {socket}; the program goes on, and joins it when it does"
            ));
        }
    }

    /// Does nothing without backend inprocess.
    pub fn start_own_session(&mut self) -> Result<(), Error> {
        let Some((config, wanted)) = &self.own_plan else {
            return Ok(());
        };
        let (path, file) = output::create(wanted)?;
        let link = self.source.start_session(config, file.into_raw_fd());
        wait_briefly(|| {
            self.fetch_newcomers();
            self.newcomers.iter().any(Recording::is_in_process) || link.status().is_over
        });
        let cause = link.status().error;
        if !cause.is_empty() {
            let _ = fs::remove_file(path);
            let path = self.settings.trace_config.clone().unwrap_or_default();
            return Err(trace_config::Error { path, cause }.into());
        }
        let note = Note::Created {
            path: path.clone().into(),
        };
        self.own = Some(OwnSession {
            has_runner: note.leave(self.settings.run_dir.as_deref()),
            link,
            path,
            totals: None,
        });
        Ok(())
    }

    fn fetch_newcomers(&mut self) {
        while let Some(link) = Some(self.source.next_recording()).filter(|link| !link.is_null()) {
            let mut recording = Recording::new(link, self.origin_ns, self.control.pool.dropped());
            self.choose_sources(&mut recording);
            self.newcomers.push(recording);
            self.has_recorded = true;
        }
    }

    fn choose_sources(&self, recording: &mut Recording) {
        match recording.wanted_sources() {
            None => {}
            Some(Err(cause)) => self.say(format!(
                "a recording gets all sources, because its legacy_config cannot be used: {cause}"
            )),
            Some(Ok(wanted)) => {
                recording.keep_only(wanted);
                let is_off = |&source: &_| !self.settings.sources.contains(source);
                for source in wanted.iter().filter(is_off).filter(|&s| wanted.named(s)) {
                    self.say(format!(
                        "a recording asks for source {}, which the setting sources must turn on",
                        source.name()
                    ));
                }
            }
        }
    }

    /// Lets in the recordings that have started or have caught up.
    pub fn admit(&mut self, timeline: &mut Timeline) {
        self.fetch_newcomers();
        let recordings = &timeline.output().recordings;
        if !self.newcomers.is_empty() || recordings.iter().any(Recording::has_caught_up) {
            let opening = self.has_drawn.then(|| aside::opening(timeline));
            let opening = opening.unwrap_or_default();
            let recordings = &mut timeline.break_epoch().recordings;
            let returning = recordings.iter_mut().filter(|one| one.has_caught_up());
            (returning.chain(&mut self.newcomers)).for_each(|one| one.open(&opening));
            recordings.append(&mut self.newcomers);
        }
        self.has_drawn = true;
    }

    /// Answers what the recordings had asked for before the pass.
    pub fn after_pass(&mut self, timeline: &mut Timeline) -> Result<(), Error> {
        let recordings = &timeline.output().recordings;
        let is_due = self.epoch_started.elapsed() >= EPOCH_PERIOD && !recordings.is_empty();
        if is_due || recordings.iter().any(Recording::has_demands) {
            self.epoch_started = Instant::now();
            let recordings = &mut timeline.break_epoch().recordings;
            // Confirming one flush confirms the earlier ones, of whichever recording.
            if recordings.iter().any(|one| one.demands().flush != 0) {
                recordings.iter_mut().for_each(Recording::commit);
                recordings.iter().for_each(Recording::confirm_flush);
            }
            let is_over = |one: &Recording| one.demands().stop || one.demands().gone;
            self.leave(timeline, Ending::Clean, is_over)?;
        }
        self.report_own_session();
        Ok(())
    }

    /// Ends some recordings. The service goes on with them until they are dropped.
    fn leave(
        &mut self,
        timeline: &mut Timeline,
        ending: Ending,
        is_leaving: impl Fn(&Recording) -> bool,
    ) -> Result<Vec<Recording>, Error> {
        let recordings = &mut timeline.break_epoch().recordings;
        let mut leaving: Vec<_> = recordings.extract_if(.., |one| is_leaving(one)).collect();
        for recording in &mut leaving {
            if recording.demands().gone {
                self.say("traced has ended during a recording; the program goes on".into());
                continue;
            }
            let output = Output::capturing(Bookmark {
                written_events: recording.written_events,
                lost_events: recording.lost_events,
                ..timeline.output().bookmark().blank()
            });
            let dropped = self.control.pool.dropped() - recording.dropped_before;
            let (output, totals) = aside::finish(timeline, output, ending, dropped)?;
            recording.close(&output.into_captured());
            match self.own.as_mut().filter(|_| recording.is_in_process()) {
                Some(own) => own.totals = Some(totals),
                None => self.report(Path::new("a recording of traced"), &totals, false),
            }
        }
        Ok(leaving)
    }

    /// The process ends, or is about to try an `exec`, after which `traced` may get more.
    pub fn end(&mut self, timeline: &mut Timeline, ending: Ending) -> Result<(), Error> {
        let is_leaving = |one: &Recording| ending != Ending::Exec || one.is_in_process();
        let left = self.leave(timeline, ending, is_leaving)?;
        let staying = &mut timeline.break_epoch().recordings;
        staying.iter_mut().for_each(Recording::commit);
        let all = left.iter().chain(staying.iter());
        if let Some(any) = { all }.find(|one| !one.is_in_process()) {
            any.await_delivery();
        }
        drop(left);
        self.end_own_session();
        if !self.has_recorded && !self.settings.backend.file && ending == Ending::Clean {
            self.say(format!(
                "nothing was recorded: no recording asked for the data source {DATA_SOURCE}"
            ));
        }
        Ok(())
    }

    fn end_own_session(&mut self) {
        self.own.iter().for_each(|own| own.link.stop());
        let mut progress = None;
        while let Some(own) = &self.own {
            let latest = Some(own.link.status().progress);
            if std::mem::replace(&mut progress, latest) != latest {
                self.control.pool.beat();
            }
            thread::sleep(NAP);
            self.report_own_session();
        }
    }

    fn report_own_session(&mut self) {
        let Some(own) = self.own.take_if(|own| own.link.status().is_over) else {
            return;
        };
        let (status, path) = (own.link.status(), own.path.display());
        if !status.error.is_empty() {
            self.say(format!("cannot write {path}: {}", status.error));
        } else if status.lost_chunks > 0 {
            self.say(format!(
                "{path} is not whole: the config's buffer had no room for {} chunks of events",
                status.lost_chunks
            ));
        } else if let Some(totals) = own.totals {
            self.report(&own.path, &totals, own.has_runner);
        }
    }

    fn report(&self, name: &Path, totals: &Totals, has_runner: bool) {
        if let Some(line) = super::summary(name, totals, has_runner || self.settings.quiet) {
            self.say(line);
        }
    }

    fn say(&self, message: String) {
        self.control.send(Errand::Say(message));
    }
}

fn wait_briefly(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + START_PATIENCE;
    while !is_done() && Instant::now() < deadline {
        thread::sleep(NAP);
    }
}
