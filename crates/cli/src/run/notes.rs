//! What the traced processes tell `run`, and the recovery of those that died.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::geteuid;
use tempfile::TempDir;
use tracer::command::{
    Note,
    recovery::{self, Recovered},
    stderr_id,
};

/// Far longer than it takes `run` to lock the folder that it has made.
const TIME_TO_LOCK: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_millis(2);

/// The folder for the notes. It is locked while `run` lives.
pub struct Mailbox {
    folder: TempDir,
    _lock: File,
}

fn prefix() -> String {
    format!("rocsys-run-{}-", geteuid().as_raw())
}

impl Mailbox {
    pub fn create() -> Result<Self> {
        let create_in = |parent: &Path| {
            let folder = tempfile::Builder::new()
                .prefix(&prefix())
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(path::absolute(parent)?)?;
            let _lock = File::open(&folder)?;
            _lock.lock()?;
            io::Result::Ok(Self { folder, _lock })
        };
        create_in("/dev/shm".as_ref())
            .or_else(|_| create_in(&env::temp_dir()))
            .context("neither /dev/shm nor TMPDIR takes a folder")
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes those of jobs that were killed whole, keeper and all.
    pub fn remove_abandoned(&self) {
        let siblings = self.path().parent().and_then(|all| all.read_dir().ok());
        let prefix = prefix();
        for entry in siblings.into_iter().flatten().flatten() {
            let age = || {
                let folder = entry.metadata().ok().filter(fs::Metadata::is_dir)?;
                folder.modified().ok()?.elapsed().ok()
            };
            if entry.file_name().to_string_lossy().starts_with(&prefix)
                && age() > Some(TIME_TO_LOCK)
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

#[derive(Default)]
pub struct Outcome {
    /// The first piece of each trace.
    pub traces: Vec<PathBuf>,
    pub recovered: Vec<Recovered>,
    pub still_running: usize,
    /// Those that are not on our stderr yet, each once.
    pub problems: Vec<String>,
    /// Whether any process began to record or said why it would not.
    pub has_news: bool,
}

/// Reads the notes, and recovers the trace of each process that is dead or dies within `grace`.
pub fn settle(mailbox: &Path, recovery_dir: &Path, grace: Duration) -> Outcome {
    let notes = Note::collect(mailbox).unwrap_or_default();
    let mut outcome = Outcome {
        has_news: !notes.is_empty(),
        ..Outcome::default()
    };
    let (mut sequences, mut already_told) = (Vec::new(), Vec::new());
    for note in notes {
        match note {
            Note::Started { sequence } => sequences.push(sequence),
            Note::Created { path } => outcome.traces.push(path.into()),
            Note::Refused { cause, told } if told == stderr_id() => already_told.push(cause),
            Note::Refused { cause, .. } => outcome.problems.push(cause),
        }
    }
    outcome.problems.retain(|one| !already_told.contains(one));

    let deadline = Instant::now() + grace;
    loop {
        sequences.retain(|&sequence| outcome.is_running_else_recover(recovery_dir, sequence));
        if sequences.is_empty() || Instant::now() >= deadline {
            break;
        }
        thread::sleep(RETRY_PERIOD);
    }
    outcome.still_running = sequences.len();
    outcome.traces.sort();
    outcome.traces.dedup();
    outcome.problems.sort();
    outcome.problems.dedup();
    outcome
}

impl Outcome {
    fn is_running_else_recover(&mut self, recovery_dir: &Path, sequence: u32) -> bool {
        match recovery::recover(recovery_dir, sequence, None) {
            Err(recovery::Error::Running) => return true,
            Err(error) => (self.problems).push(format!("a trace cannot be recovered: {error}")),
            Ok(Some(recovered)) => {
                self.traces.push(recovered.path.clone());
                self.recovered.push(recovered);
            }
            Ok(None) => {}
        }
        false
    }
}
