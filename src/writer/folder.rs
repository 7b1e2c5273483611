//! The folder that holds a process's rings and checkpoints until its trace is complete.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{fs::statvfs, process::geteuid};

/// How long the folder of a dead process is kept for `recover`.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A file system with less room, such as a container's /dev/shm of 64 MB, is left to the program.
const LEAST_ROOM: u64 = 256 << 20;
const SECOND_CHOICE: &str = "/tmp";

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

fn prefix() -> String {
    format!("rocsys-perfetto-{}-", geteuid().as_raw())
}

fn parents(first_choice: &Path) -> impl Iterator<Item = &Path> {
    [first_choice, Path::new(SECOND_CHOICE)].into_iter()
}

impl Folder {
    fn named(parent: &Path, sequence: u32) -> Self {
        Self(parent.join(format!("{}{sequence:08x}", prefix())))
    }

    pub fn create(first_choice: &Path, sequence: u32) -> Option<Self> {
        parents(first_choice).find_map(|parent| Self::create_in(parent, sequence).ok())
    }

    /// Fails if anything has that name already, so nothing planted there is used.
    fn create_in(parent: &Path, sequence: u32) -> io::Result<Self> {
        let folder = Self::named(parent, sequence);
        fs::create_dir_all(parent)?;
        let room = statvfs(parent)?;
        // A tmpfs without a limit has no blocks at all.
        if room.f_blocks > 0 && room.f_bavail.saturating_mul(room.f_frsize) < LEAST_ROOM {
            return Err(io::ErrorKind::StorageFull.into());
        }
        DirBuilder::new().mode(0o700).create(&folder.0)?;
        Ok(folder)
    }

    pub fn find(first_choice: &Path, sequence: u32) -> Option<Self> {
        parents(first_choice)
            .map(|parent| Self::named(parent, sequence))
            .find(Self::is_ours)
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
        crate::os::remove_folder(&self.0);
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
    pub fn remove_expired(first_choice: &Path) {
        let prefix = prefix();
        let entries = parents(first_choice)
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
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
