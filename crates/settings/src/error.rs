use std::io;
use std::path::PathBuf;

/// Why the settings cannot be used. Each message is one line that names what to change.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place} is not a setting; the nearest is {nearest}")]
    UnknownSetting { place: String, nearest: String },
    #[error("{place} cannot be {value:?}: {reason}")]
    BadValue {
        place: String,
        value: String,
        reason: String,
    },
    #[error("{first} and {second} give one setting different values")]
    Contradiction { first: String, second: String },
    #[error("{setting} needs {need}")]
    Lacking {
        setting: &'static str,
        need: &'static str,
    },
    #[error("cannot read the settings file {path:?}: {cause}")]
    UnreadableFile { path: PathBuf, cause: io::Error },
    #[error("{path:?}, line {line}: {reason}")]
    BadFile {
        path: PathBuf,
        line: usize,
        reason: String,
    },
}
