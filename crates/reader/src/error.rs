//! What can be wrong with an input. An [`Error`] ends the reading; [`Damage`] ends only its file.

use crate::limits::Limit;
use crate::wire::Malformed;
use std::path::{Path, PathBuf};
use std::{fmt, io};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a Perfetto trace", .0.display())]
    NotATrace(PathBuf),
    #[error("{} holds no .pftrace file", .0.display())]
    NoTraces(PathBuf),
    #[error("{} is past the reader's limits at byte {offset}: {limit}", path.display())]
    PastLimit {
        path: PathBuf,
        offset: u64,
        limit: Limit,
    },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io {
            path: path.into(),
            cause,
        }
    }
}

/// The place at which a file stops being readable. Everything before it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub path: PathBuf,
    pub offset: u64,
    pub flaw: Flaw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Empty,
    CutOff,
    Malformed,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = match self.flaw {
            Flaw::Empty => return write!(f, "{} is empty", self.path.display()),
            Flaw::CutOff => "is cut off",
            Flaw::Malformed => "is damaged",
        };
        write!(
            f,
            "{} {state}; it was read up to byte {}",
            self.path.display(),
            self.offset
        )
    }
}

/// Why the rest of a file is not read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    Flaw(Flaw),
    Limit(Limit),
}

impl From<Malformed> for Stop {
    fn from(_: Malformed) -> Self {
        Self::Flaw(Flaw::Malformed)
    }
}

impl From<protobuf::Error> for Stop {
    fn from(_: protobuf::Error) -> Self {
        Self::Flaw(Flaw::Malformed)
    }
}

impl From<Limit> for Stop {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}
