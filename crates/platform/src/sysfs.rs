//! The shapes in which the kernel publishes facts.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The entries of `folder` that are named `<prefix><number><suffix>`, in order of number.
pub fn numbered(folder: &Path, prefix: &str, suffix: &str) -> io::Result<Vec<(u32, PathBuf)>> {
    let with_number = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let digits = name.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?;
        Some((digits.parse().ok()?, entry.path()))
    };
    let entries = fs::read_dir(folder)?.flatten();
    let mut entries: Vec<_> = entries.filter_map(with_number).collect();
    entries.sort();
    Ok(entries)
}

/// The number that follows `name` at the start of a line.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_ascii_whitespace);
    let mut words = lines.find(|words| words.clone().next() == Some(name))?;
    words.nth(1)?.parse().ok()
}

/// The cores in a file such as `0-3,8`; none if it cannot be read.
pub fn core_list(path: &Path) -> Vec<u32> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let text = fs::read_to_string(path).unwrap_or_default();
    text.trim().split(',').filter_map(range).flatten().collect()
}
