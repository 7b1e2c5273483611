//! Parsers for the plain kinds of value. An `Err` holds the reason, for the user.

use std::path::PathBuf;
use std::time::Duration;

use crate::words;

const SWITCH_WORDS: &[(&str, bool)] = &[
    ("on", true),
    ("off", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
    ("y", true),
    ("n", false),
    ("1", true),
    ("0", false),
];

/// Each unit's spellings, the usual one first, and its worth.
type Units = [(&'static [&'static str], f64)];

const BYTES: &Units = &[
    (&["B", "", "byte", "bytes"], 1.0),
    (&["KB", "k"], 1e3),
    (&["MB", "m"], 1e6),
    (&["GB", "g"], 1e9),
    (&["TB", "t"], 1e12),
    (&["KiB", "ki"], (1u64 << 10) as f64),
    (&["MiB", "mi"], (1u64 << 20) as f64),
    (&["GiB", "gi"], (1u64 << 30) as f64),
    (&["TiB", "ti"], (1u64 << 40) as f64),
];

const NANOSECONDS: &Units = &[
    (&["ns", "nsec", "nanosecond", "nanoseconds"], 1.0),
    (
        &["us", "µs", "μs", "usec", "microsecond", "microseconds"],
        1e3,
    ),
    (&["ms", "msec", "millisecond", "milliseconds"], 1e6),
    (&["s", "sec", "secs", "second", "seconds"], 1e9),
    (&["min", "m", "mins", "minute", "minutes"], 60e9),
    (&["h", "hr", "hour", "hours"], 3600e9),
];

const COUNTS: &Units = &[(&[""], 1.0), (&["k"], 1e3), (&["M"], 1e6), (&["G"], 1e9)];
const HERTZ: &Units = &[(&["Hz", ""], 1.0), (&["kHz", "k"], 1e3)];

pub fn switch(text: &str) -> Result<bool, String> {
    if text.starts_with('-') {
        return Err("write on or off".into());
    }
    words::choose(text, SWITCH_WORDS)
}

/// A number of bytes, no fewer than `least`.
pub fn size(text: &str, least: &str) -> Result<u64, String> {
    at_least(text, least, BYTES)
}

/// A time, no shorter than `least`. The unit is required: tools disagree on what a bare number is.
pub fn time(text: &str, least: &str) -> Result<Duration, String> {
    at_least(text, least, NANOSECONDS).map(Duration::from_nanos)
}

/// A number from 1 on.
pub fn count(text: &str) -> Result<u64, String> {
    at_least(text, "1", COUNTS)
}

pub fn count_or_zero(text: &str) -> Result<u64, String> {
    at_least(text, "0", COUNTS)
}

pub fn has_time_unit(text: &str) -> bool {
    worth(unit_of(text), NANOSECONDS).is_some()
}

pub fn has_size_unit(text: &str) -> bool {
    !unit_of(text).is_empty() && worth(unit_of(text), BYTES).is_some()
}

fn unit_of(text: &str) -> &str {
    &text[text.trim_end_matches(char::is_alphabetic).len()..]
}

fn worth(unit: &str, units: &Units) -> Option<f64> {
    let known = |(names, _): &&(&[&str], f64)| names.iter().any(|n| n.eq_ignore_ascii_case(unit));
    units.iter().find(known).map(|(_, worth)| *worth)
}

/// From 1 Hz to `most`.
pub fn frequency(text: &str, most: u64) -> Result<u64, String> {
    match at_least(text, "1 Hz", HERTZ)? {
        hertz if hertz > most => Err(format!("the most is {most} Hz")),
        hertz => Ok(hertz),
    }
}

fn at_least(text: &str, least: &str, units: &Units) -> Result<u64, String> {
    match quantity(text, units)? {
        amount if amount < quantity(least, units)? => Err(format!("the least is {least}")),
        amount => Ok(amount),
    }
}

fn quantity(text: &str, units: &Units) -> Result<u64, String> {
    let unit = unit_of(text);
    let number = &text[..text.len() - unit.len()];
    let number: f64 = (number.trim().replace('_', "").parse())
        .map_err(|_| "write one number, with a point for decimals, and then its unit")?;
    let worth = match worth(unit, units) {
        Some(worth) => worth,
        None if unit.is_empty() && number == 0.0 => 0.0,
        None => {
            let usual: Vec<_> = units.iter().map(|(n, worth)| (n[0], *worth)).collect();
            if unit.is_empty() {
                let names: Vec<_> = usual.iter().map(|(name, _)| *name).collect();
                return Err(format!("add a unit: {}", names.join(", ")));
            }
            words::choose(unit, &usual)?
        }
    };
    match (number * worth).round() {
        amount if amount < 0.0 => Err("the least is 0".into()),
        amount if amount < i64::MAX as f64 => Ok(amount as u64),
        _ => Err("that is too large".into()),
    }
}

/// What follows a leading `~`, which no shell has expanded in a file or after `--flag=`.
pub fn below_home(text: &str) -> Option<&str> {
    text.strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A path, made absolute so that it still holds after the program changes its folder.
pub fn path(text: &str) -> Result<PathBuf, String> {
    let path = match below_home(text) {
        Some(rest) => std::env::home_dir()
            .ok_or("there is no home folder for ~")?
            .join(rest.trim_start_matches('/')),
        None => text.into(),
    };
    std::path::absolute(path).map_err(|cause| cause.to_string())
}

/// A value that may be left empty.
pub fn optional<T>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

pub fn text(text: &str) -> Result<String, String> {
    Ok(text.into())
}

pub fn list(text: &str) -> Result<Vec<String>, String> {
    let items = text.split(|c: char| c.is_whitespace() || ",;".contains(c));
    Ok(items
        .filter(|item| !item.is_empty())
        .map(Into::into)
        .collect())
}
