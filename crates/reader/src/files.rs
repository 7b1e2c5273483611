//! Turns the paths that a user names into the files of one trace, in reading order.

use crate::error::Error;
use crate::proto::TracePacket;
use crate::wire::{self, Fields, Packet};
use foldhash::HashSet;
use protobuf::Message;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The high half of the `trace_uuid` in the first packet of a file made from other traces.
pub const DERIVED_MARK: i64 = i64::from_be_bytes(*b"rocsys-d");

/// Files that are read as one trace.
#[derive(Clone, Debug)]
pub struct Trace {
    pub files: Vec<TraceFile>,
}

#[derive(Clone, Debug)]
pub struct TraceFile {
    pub path: PathBuf,
    /// The length when it was opened. Later bytes are not read, so passes over a growing file agree.
    pub bytes: u64,
    /// Whether `merge` or `cut` made it.
    pub derived: bool,
    identity: (u64, u64),
}

impl Trace {
    /// Takes files and folders. A file brings its later pieces. A folder gives the `.pftrace` files
    /// at any depth, but not those merged or cut from others, unless it holds nothing else.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut files = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            if path.is_dir() {
                files.append(&mut folder(path)?);
                continue;
            }
            files.push(TraceFile::open(path)?);
            let pieces = (1..).map(|piece| Self::piece_path(path, piece));
            for piece in pieces.take_while(|piece| piece.is_file()) {
                // `rank.1.pftrace` may as well be another process's trace.
                let file = TraceFile::open(&piece)?;
                if !file.is_later_piece() {
                    break;
                }
                files.push(file);
            }
        }
        files.sort_by_cached_key(|file| reading_order(&file.path));
        let mut seen = HashSet::default();
        files.retain(|file| seen.insert(file.identity));
        Ok(Self { files })
    }

    /// Where the trace that starts in `first` has its piece number `piece`.
    pub fn piece_path(first: &Path, piece: u64) -> PathBuf {
        let mut path = first.with_extension(piece.to_string());
        path.add_extension(first.extension().unwrap_or_default());
        path
    }

    /// What task `task` of `tasks` reads. The pieces of a process go to one task.
    pub fn share(&self, task: u32, tasks: u32) -> Self {
        let mut started = 0;
        let is_own = |file: &&TraceFile| {
            let is_numbered = !reading_order(&file.path).1.is_empty();
            started += u32::from(started == 0 || !is_numbered || !file.is_later_piece());
            (started - 1) % tasks == task
        };
        Self {
            files: self.files.iter().filter(is_own).cloned().collect(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}

impl TraceFile {
    fn open(path: &Path) -> Result<Self, Error> {
        let metadata = fs::metadata(path).map_err(Error::io(path))?;
        if !metadata.is_file() {
            return Err(Error::io(path)(std::io::Error::other(
                "it is not a regular file",
            )));
        }
        let mut head = Vec::new();
        File::open(path)
            .and_then(|file| file.take(4096).read_to_end(&mut head))
            .map_err(Error::io(path))?;
        if !starts_like_a_trace(&head, metadata.len()) {
            return Err(Error::NotATrace(path.into()));
        }
        let first = Fields(&head).next_packet().ok().flatten();
        let first = first.and_then(|packet| TracePacket::parse_from_bytes(packet).ok());
        Ok(Self {
            path: path.into(),
            bytes: metadata.len(),
            identity: (metadata.dev(), metadata.ino()),
            derived: first.is_some_and(|packet| packet.trace_uuid.msb() == DERIVED_MARK),
        })
    }

    fn is_later_piece(&self) -> bool {
        let alone = Trace {
            files: vec![self.clone()],
        };
        !alone.heads().is_ok_and(|head| {
            head.processes
                .iter()
                .any(|process| process.pieces.contains(&0))
        })
    }
}

/// A trace has no magic number, so its first packet must make sense, as far as `head` holds it.
fn starts_like_a_trace(head: &[u8], file_bytes: u64) -> bool {
    if let Ok(first) = Fields(head).next_packet() {
        return first.is_none_or(|packet| !packet.is_empty() && Packet::parse(packet).is_ok());
    }
    let mut fields = Fields(head);
    if !matches!(fields.varint(), Ok(wire::PACKET)) {
        return false;
    }
    let fits = fields.varint().is_ok_and(|length| length < file_bytes);
    fits || matches!(fields.varint(), Ok(wire::packet::COMPRESSED))
}

fn folder(root: &Path) -> Result<Vec<TraceFile>, Error> {
    let (mut files, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).map_err(Error::io(&folder))? {
            let entry = entry.map_err(Error::io(&folder))?;
            let path = entry.path();
            // Links to folders are not followed, as they may form a cycle.
            if entry.file_type().map_err(Error::io(&path))?.is_dir() {
                folders.push(path);
            } else if path
                .extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("pftrace"))
            {
                files.push(TraceFile::open(&path)?);
            }
        }
    }
    if files.iter().any(|file| !file.derived) {
        files.retain(|file| !file.derived);
    }
    if files.is_empty() {
        Err(Error::NoTraces(root.into()))
    } else {
        Ok(files)
    }
}

/// Puts `a.pftrace`, `a.2.pftrace` and `a.10.pftrace` in that order, however the folder is spelled.
fn reading_order(path: &Path) -> (PathBuf, Vec<u64>) {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let number = |path: &Path| path.extension()?.to_str()?.parse::<u64>().ok();
    let mut stem = if number(&path).is_some() {
        path
    } else {
        path.with_extension("")
    };
    let mut numbers = Vec::new();
    while let Some(last) = number(&stem) {
        numbers.insert(0, last);
        stem.set_extension("");
    }
    (stem, numbers)
}
