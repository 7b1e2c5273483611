//! The folder that holds a process's rings and checkpoints until its trace is complete.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::geteuid;

/// How long the folder of a dead process is kept for `recover`.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

fn prefix() -> String {
    format!("rocsys-perfetto-{}-", geteuid().as_raw())
}

impl Folder {
    fn named(parent: &Path, sequence: u32) -> Self {
        Self(parent.join(format!("{}{sequence:08x}", prefix())))
    }

    /// Fails if anything has that name already, so nothing planted there is used.
    pub fn create(parent: &Path, sequence: u32) -> io::Result<Self> {
        let folder = Self::named(parent, sequence);
        fs::create_dir_all(parent)?;
        DirBuilder::new().mode(0o700).create(&folder.0)?;
        Ok(folder)
    }

    pub fn find(parent: &Path, sequence: u32) -> Option<Self> {
        Some(Self::named(parent, sequence)).filter(Self::is_ours)
    }

    fn is_ours(&self) -> bool {
        let metadata = self.0.symlink_metadata();
        metadata.is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == geteuid().as_raw())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The writer holds the lock for as long as its process lives. `None` if it is taken.
    pub fn lock(&self) -> io::Result<Option<File>> {
        let file = File::open(&self.0)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    /// Checkpoints are saved several times a second, so this is close to its process's death.
    fn idle_time(&self) -> Option<Duration> {
        let files = fs::read_dir(&self.0)
            .ok()?
            .flatten()
            .map(|entry| entry.metadata());
        let changes = files
            .chain([self.0.metadata()])
            .filter_map(|file| file.ok()?.modified().ok());
        changes.max()?.elapsed().ok()
    }

    /// Removes this user's folders whose processes died more than a week ago.
    pub fn remove_expired(parent: &Path) {
        let prefix = prefix();
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let named_ours =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        for folder in named_ours
            .map(|entry| Self(entry.path()))
            .filter(Self::is_ours)
        {
            if folder.idle_time() > Some(KEPT_FOR) && matches!(folder.lock(), Ok(Some(_))) {
                folder.remove();
            }
        }
    }
}
