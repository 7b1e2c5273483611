//! The pattern that names a process's trace file.

pub(crate) mod placeholders;
mod syntax;

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::ProcessFacts;
use placeholders::PLACEHOLDERS;
use syntax::Part;

pub(crate) const DEFAULT_NAME: &str = "%tag%-%hostname%-%pid%.pftrace";
const EXTENSION: &str = ".pftrace";
/// Lets two long values and a suffix fit the 255 bytes of a file name.
const LONGEST_VALUE: usize = 100;

/// A checked pattern. It displays as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputPattern {
    text: String,
    parts: Vec<Part>,
}

impl OutputPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self {
            text: text.into(),
            parts: syntax::parse(text)?,
        })
    }

    /// The trace's path, ending in `.pftrace`. A relative pattern starts from `process.cwd`.
    pub fn expand(&self, process: &ProcessFacts) -> PathBuf {
        let written = self.substitute(process);
        let mut path = process.cwd.join(&written);
        if written.as_bytes().ends_with(b"/") || path.is_dir() {
            let default = Self::parse(DEFAULT_NAME).expect("the default is valid");
            path.push(default.substitute(process));
        }
        let mut path = path.components().collect::<PathBuf>().into_os_string();
        if !path.as_bytes().ends_with(EXTENSION.as_bytes()) {
            path.push(EXTENSION);
        }
        path.into()
    }

    /// One pass over the parts, so a value that looks like a placeholder stays as it is.
    fn substitute(&self, process: &ProcessFacts) -> OsString {
        let value = |part: &Part| match part {
            Part::Text(text) => text.into(),
            Part::Fact(index) => within_one_name(&(PLACEHOLDERS[*index].value)(process)),
            Part::Argument(index) => {
                within_one_name(process.argv.get(*index).map_or("", String::as_str))
            }
            Part::Cwd => process.cwd.clone().into(),
            // Left empty, `%env{SCRATCH}%/trace` would lead to the root folder.
            Part::Variable(name) => std::env::var_os(name)
                .filter(|value| !value.is_empty())
                .unwrap_or_else(|| within_one_name(&format!("{name}-unset"))),
        };
        self.parts.iter().map(value).collect()
    }
}

/// Makes a value safe as part of a file's name: it can neither add a folder nor leave one.
fn within_one_name(value: &str) -> OsString {
    if matches!(value, "" | "." | "..") {
        return "_".into();
    }
    let unfit = |c: char| c == '/' || c.is_whitespace() || c.is_control();
    let kept = &value[..value.floor_char_boundary(LONGEST_VALUE)];
    kept.replace(unfit, "_").into()
}

impl fmt::Display for OutputPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
