//! The names of a trace's files. No file is overwritten, and no link is followed.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

/// `name.pftrace`, `name.1.pftrace`, and so on.
pub fn piece_path(first: &Path, piece: u32) -> PathBuf {
    match piece {
        0 => first.to_owned(),
        _ => with_suffix(first, &format!(".{piece}")),
    }
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    name.push(".pftrace");
    path.with_file_name(name)
}

/// Tries the pid before a count, so that a thousand ranks with one name need few tries.
pub fn create_first(wanted: &Path, pid: u32) -> io::Result<(PathBuf, File)> {
    // Where a file has the folder's name, creating the trace gives the clearer error.
    if let Some(folder) = wanted.parent().filter(|folder| !folder.exists()) {
        fs::create_dir_all(folder)?;
    }
    let names = (0..).map(|attempt| match attempt {
        0 => wanted.to_owned(),
        1 => with_suffix(wanted, &format!("-{pid}")),
        _ => with_suffix(wanted, &format!("-{pid}-{attempt}")),
    });
    // A piece left over from another trace would pass for one of ours.
    let names = names.filter(|name| piece_path(name, 1).symlink_metadata().is_err());
    create_first_free(names.map(|name| (name.clone(), name)))
}

/// The first free piece after `last`.
pub fn create_piece(first: &Path, last: u32) -> io::Result<(u32, File)> {
    create_first_free((last + 1..).map(|piece| (piece, piece_path(first, piece))))
}

fn create_first_free<T>(names: impl Iterator<Item = (T, PathBuf)>) -> io::Result<(T, File)> {
    for (label, name) in names {
        match File::create_new(name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return Ok((label, file?)),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taken_names_and_planted_links_get_a_suffix() {
        let folder = tempfile::tempdir().unwrap();
        let (wanted, target) = (folder.path().join("a.pftrace"), folder.path().join("t"));
        std::os::unix::fs::symlink(&target, &wanted).unwrap();
        let names = [(); 2].map(|()| create_first(&wanted, 7).unwrap().0);
        assert_eq!(
            names,
            ["a-7.pftrace", "a-7-2.pftrace"].map(|n| folder.path().join(n))
        );
        assert!(!target.exists());
    }

    #[test]
    fn a_name_with_a_leftover_piece_is_taken() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.1.pftrace"), "old").unwrap();
        let (name, _) = create_first(&folder.path().join("a.pftrace"), 7).unwrap();
        assert_eq!(name, folder.path().join("a-7.pftrace"));
    }
}
