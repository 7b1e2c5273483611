//! Output appears whole or not at all, and replaces nothing.

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::{TempDir, TempPath};

/// A hidden folder beside the output, which is removed on failure, on SIGINT and on SIGTERM.
pub struct Staging(TempDir);

impl Staging {
    pub fn beside(output: &Path) -> Result<Self> {
        let parent = output
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let folder = fs::create_dir_all(parent).and_then(|()| {
            tempfile::Builder::new()
                .prefix(".unfinished-")
                .tempdir_in(parent)
        });
        let folder = folder.with_context(|| cannot_write(output))?;
        let path = folder.path().to_owned();
        std::thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                // Files are still being added, and a new name keeps them out.
                let doomed = path.with_extension("removed");
                fs::rename(&path, &doomed)
                    .and_then(|()| fs::remove_dir_all(doomed))
                    .ok();
                signal_hook::low_level::emulate_default_handler(signal).ok();
            }
        })?;
        Ok(Self(folder))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Adds to a staged file, and starts it with `header`. No file stays open, so there may be many.
    pub fn append(&self, name: &str, header: &[u8], bytes: &[u8]) -> Result<()> {
        let path = self.path(name);
        let append = || {
            let mut file = File::options().append(true).create(true).open(&path)?;
            if file.metadata()?.len() == 0 {
                file.write_all(header)?;
            }
            file.write_all(bytes)
        };
        append().with_context(|| cannot_write(&path))
    }

    /// Makes a folder whose parent is there.
    pub fn add_folder(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        if path.is_dir() {
            Ok(())
        } else {
            fs::create_dir(&path).with_context(|| cannot_write(&path))
        }
    }

    /// Moves a staged file or folder to its place.
    pub fn publish(&self, name: &str, output: &Path) -> Result<()> {
        let staged = self.path(name);
        let moved = if staged.is_dir() {
            fs::rename(staged, output)
        } else {
            TempPath::try_from_path(staged).and_then(|file| Ok(file.persist_noclobber(output)?))
        };
        moved.with_context(|| cannot_write(output))
    }
}

/// An empty folder counts as free if the output is a folder.
pub fn ensure_free(output: &Path, is_folder: bool) -> Result<()> {
    let is_empty =
        is_folder && fs::read_dir(output).is_ok_and(|mut entries| entries.next().is_none());
    let is_free = is_empty || output.symlink_metadata().is_err();
    ensure!(
        is_free,
        "{} exists; remove it, or give another name with -o",
        output.display()
    );
    Ok(())
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
