//! What other threads can ask of the trace file, and the turning over of the flight recorder.

use std::{
    mem,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rustix::time::ClockId;

use super::{Control, Error, Writer, aside};
use crate::{
    os::clock,
    output::{self, Bookmark, Kept, MOST_BYTES_FOR_A_TIME, Output, notes::Note},
    timeline::Ending,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no trace file is open")]
    Closed,
    #[error("{} is still open", .0.display())]
    Open(PathBuf),
    #[error("the tracer has ended, or its trace takes no data")]
    NoAnswer,
    #[error("{0}")]
    Failed(String),
}

enum Wish {
    Snapshot,
    Close,
    Open(PathBuf),
}

pub(super) struct Request {
    wish: Wish,
    answer: Arc<OnceLock<Result<PathBuf, Refusal>>>,
}

/// Each request covers all that was recorded before it. It waits until it is done or the writer is
/// stuck, and gives the trace's first piece.
impl Control {
    /// Writes what the flight recorder keeps to a new file. Any other trace is brought up to date.
    pub fn snapshot(&self) -> Result<PathBuf, Refusal> {
        self.ask(Wish::Snapshot)
    }

    /// Completes the trace file. Recording goes on, for the services and for a later file.
    pub fn close_trace(&self) -> Result<PathBuf, Refusal> {
        self.ask(Wish::Close)
    }

    /// Starts a file that stands alone. A name that is taken gets a suffix.
    pub fn open_trace(&self, path: &Path) -> Result<PathBuf, Refusal> {
        self.ask(Wish::Open(std::path::absolute(path).map_err(failed)?))
    }

    fn ask(&self, wish: Wish) -> Result<PathBuf, Refusal> {
        let answer = Arc::new(OnceLock::new());
        self.requests.push(Request {
            wish,
            answer: answer.clone(),
        });
        self.pool.wait_for_writer(|| answer.get().is_some());
        answer.get().cloned().unwrap_or(Err(Refusal::NoAnswer))
    }
}

fn failed(cause: impl ToString) -> Refusal {
    Refusal::Failed(cause.to_string())
}

impl Writer {
    pub(super) fn serve_requests(&mut self) -> Result<(), Error> {
        while let Some(request) = self.control.requests.pop() {
            self.last_passes()?;
            let bookmark = self.timeline.output().bookmark();
            let answer = match (request.wish, bookmark.is_closed) {
                (Wish::Snapshot, false) => self.snapshot(),
                (Wish::Close, false) => self.close_trace(),
                (Wish::Open(path), true) => self.open_trace(path),
                (Wish::Open(_), false) => Err(Refusal::Open(bookmark.path.clone().into())),
                (_, true) => Err(Refusal::Closed),
            };
            request.answer.get_or_init(|| answer);
            self.control.pool.relief.notify();
        }
        Ok(())
    }

    fn snapshot(&mut self) -> Result<PathBuf, Refusal> {
        let output = self.timeline.break_epoch();
        if output.bookmark().kept.is_none() {
            let path = Ok(output.bookmark().path.clone().into());
            return output.failure().map_or(path, |cause| Err(failed(cause)));
        }
        output.expect_snapshot();
        self.checkpoint();
        let snapshot = self.timeline.break_epoch().snapshot().map_err(failed)?;
        self.note_created(snapshot.bookmark());
        self.finish_aside(snapshot).map(|(_, path)| path)
    }

    fn close_trace(&mut self) -> Result<PathBuf, Refusal> {
        let closed = Output::discarding(Bookmark {
            is_closed: true,
            ..self.timeline.output().bookmark().blank()
        });
        let mut output = self.change_file(closed);
        output.land();
        let finished = self.finish_aside(output);
        self.checkpoint();
        let (mut output, path) = finished?;
        output.remove_dropped_segments();
        Ok(path)
    }

    fn open_trace(&mut self, path: PathBuf) -> Result<PathBuf, Refusal> {
        let folder = self.recovery.as_ref().map(|(folder, _)| folder.path());
        let keep = |limit| Kept::new(limit, folder, clock::now_ns(ClockId::Boottime));
        let bookmark = Bookmark {
            path: path.into(),
            kept: self.settings.keep_last.map(keep),
            dropped_before: self.control.pool.dropped(),
            follows_another: true,
            ..self.timeline.output().bookmark().blank()
        };
        let mut output = super::observed_output(bookmark, self.control).map_err(failed)?;
        output.write_opening(&aside::opening(&mut self.timeline));
        self.note_created(output.bookmark());
        let path = output.bookmark().path.clone().into();
        self.change_file(output);
        self.has_told_failure = false;
        self.checkpoint();
        Ok(path)
    }

    /// Gives back the old file. The recordings stay.
    fn change_file(&mut self, mut new: Output) -> Output {
        let present = self.timeline.break_epoch();
        new.recordings = mem::take(&mut present.recordings);
        mem::replace(present, new)
    }

    fn finish_aside(&mut self, output: Output) -> Result<(Output, PathBuf), Refusal> {
        let dropped = self.control.pool.dropped() - output.bookmark().dropped_before;
        let finished = aside::finish(&mut self.timeline, output, Ending::Clean, dropped);
        let (output, totals) = finished.map_err(failed)?;
        let path = PathBuf::from(&output.bookmark().path);
        self.report(&path, &totals);
        totals
            .failure
            .map_or(Ok((output, path)), |cause: output::Error| {
                Err(failed(cause))
            })
    }

    pub(super) fn note_created(&mut self, bookmark: &Bookmark) {
        let path = bookmark.path.clone();
        self.has_runner = Note::Created { path }.leave(self.settings.run_dir.as_deref());
    }

    pub(super) fn turn_flight_recorder(&mut self) {
        aside::start_segment_if_due(&mut self.timeline);
        let Some(kept) = &self.timeline.output().bookmark().kept else {
            return;
        };
        let (now_ns, was_cut_short) = (clock::now_ns(ClockId::Boottime), kept.was_cut_short);
        // After a failure, what is kept is all that the trace will have.
        if !kept.has_needless_segment(now_ns) || self.timeline.output().failure().is_some() {
            return;
        }
        if self.timeline.break_epoch().drop_needless_segments(now_ns) && !was_cut_short {
            let megabytes = MOST_BYTES_FOR_A_TIME / 1_000_000;
            self.say(format!(
                "keep_last holds {megabytes} MB, which is less than its time; a size can be larger"
            ));
        }
        self.checkpoint();
        self.timeline.break_epoch().remove_dropped_segments();
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use rocsys_settings::{KeepLast, Settings};

    use super::*;
    use crate::{
        os::clock::{Moment, Timebase},
        record::Kind,
        ring::Channel,
        timeline::State,
        writer::{self, Phase, Start},
    };

    /// Which of the tests' texts an uncompressed trace holds.
    fn texts(trace: &Path) -> Vec<&'static str> {
        let bytes = fs::read(trace).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let all = [
            "Trace start",
            "outer",
            "first",
            "second",
            "between",
            "third",
            "Trace end",
        ];
        all.into_iter().filter(|one| text.contains(one)).collect()
    }

    #[test]
    fn files_are_copied_closed_and_opened_while_the_rings_live_on() {
        for keep_last in [None, Some(KeepLast::Bytes(1 << 20))] {
            let home = tempfile::tempdir().unwrap();
            let [one, two] = ["a.pftrace", "b.pftrace"].map(|name| home.path().join(name));
            let control: &Control = Box::leak(Box::default());
            let settings: &Settings = Box::leak(Box::new(Settings {
                keep_last,
                recovery_dir: home.path().into(),
                ..Settings::default()
            }));
            let bookmark = Bookmark {
                path: one.clone().into(),
                sequence: 1 << 20,
                piece_size: u64::MAX,
                kept: keep_last.map(|limit| Kept::new(limit, None, 0)),
                ..Bookmark::default()
            };
            let state = State::new(5, Timebase::new(Moment::now(), Moment::now()));
            let start = Start::new(state, bookmark, None, None);
            let [_ordered, mut ring] = [(); 2].map(|()| Channel::open(&control.pool).unwrap());
            let writer = thread::spawn(move || writer::run(start, settings, control));

            ring.write_bytes(Kind::Push, &[], b"outer");
            ring.write_bytes(Kind::Mark, &[], b"first");
            let snapshot = control.snapshot().unwrap();
            let so_far = texts(&snapshot);
            ring.write_bytes(Kind::Mark, &[], b"second");
            assert!(matches!(control.open_trace(&two), Err(Refusal::Open(_))));
            assert_eq!(control.close_trace().unwrap(), one);
            ring.write_bytes(Kind::Mark, &[], b"between");
            assert!(matches!(control.snapshot(), Err(Refusal::Closed)));
            assert_eq!(control.open_trace(&two).unwrap(), two);
            ring.write_bytes(Kind::Mark, &[], b"third");
            control.change(&[Phase::Running], Phase::EndAsked);
            writer.join().unwrap();

            if keep_last.is_some() {
                assert_eq!(snapshot, home.path().join("a-snapshot-1.pftrace"));
                assert_eq!(so_far, ["outer", "first", "Trace end"]);
            } else {
                assert_eq!((&snapshot, so_far), (&one, vec!["outer", "first"]));
            }
            assert_eq!(texts(&one), ["outer", "first", "second", "Trace end"]);
            assert_eq!(texts(&two), ["Trace start", "outer", "third", "Trace end"]);
            assert!(matches!(control.close_trace(), Err(Refusal::NoAnswer)));
        }
    }
}
