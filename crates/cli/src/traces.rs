//! The files of traces, as users name them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tracer::command::{piece_path, recovery};

/// Each file that is named, and the `.pftrace` files in and beneath each folder.
pub fn files(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in named {
        let unreadable = || format!("cannot read {}", path.display());
        let metadata = path.metadata().with_context(unreadable)?;
        if metadata.is_dir() {
            let before = files.len();
            add_folder(path, &mut files).with_context(unreadable)?;
            let folder = path.display();
            ensure!(files.len() > before, "{folder} holds no .pftrace file");
        } else {
            ensure!(metadata.is_file(), "{} is not a file", path.display());
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn add_folder(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            add_folder(&path, files)?;
        } else if path.extension().is_some_and(|end| end == "pftrace") && path.is_file() {
            files.push(path);
        }
    }
    Ok(())
}

/// `name.pftrace` for `name.3.pftrace`, which may as well be a trace of its own.
pub fn unnumbered(file: &Path) -> Option<PathBuf> {
    let stem = file.with_extension("");
    stem.extension()?.to_str()?.parse::<u32>().ok()?;
    Some(stem.with_extension("pftrace"))
}

/// The first piece of the trace that `file` is a piece of.
pub fn first_piece(file: &Path) -> PathBuf {
    let first = unnumbered(file).filter(|first| continues(first, file));
    first.unwrap_or_else(|| file.into())
}

/// The trace's pieces, from the first.
pub fn pieces(first: &Path) -> Vec<PathBuf> {
    let numbered = (1..).map(|piece| piece_path(first, piece));
    let later = numbered.take_while(|piece| piece.exists());
    let later = later.filter(|piece| continues(first, piece));
    [first.into()].into_iter().chain(later).collect()
}

pub fn is_empty(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.len() == 0)
}

fn continues(first: &Path, piece: &Path) -> bool {
    let sequence = |file| recovery::sequence_of(file).ok().flatten();
    sequence(first).is_some_and(|first| sequence(piece) == Some(first) || is_empty(piece))
}
