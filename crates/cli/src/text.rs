//! What the command prints.

use std::{
    env,
    fmt::Display,
    io::{self, Write},
    path::Path,
};

pub use rocsys_offline::text::size;

/// One write, so that the lines of ranks do not mix. A closed stderr changes no exit status.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("rocsys-perfetto: {message}\n").as_bytes());
}

/// As a shell takes it.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), Into::into)
}

/// A path as the user would type it from the working folder.
pub fn typed(path: &Path) -> String {
    let here = env::current_dir().ok();
    let below = here.and_then(|here| path.strip_prefix(here).ok());
    let path = below.unwrap_or(path).to_string_lossy();
    match path.chars().next() {
        None => ".".into(),
        Some('-') => quoted(&format!("./{path}")),
        Some(_) => quoted(&path),
    }
}

/// `1 trace`, `2 traces`.
pub fn count(number: usize, noun: &str) -> String {
    rocsys_offline::text::count(number as u64, noun)
}
