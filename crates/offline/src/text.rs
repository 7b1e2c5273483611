//! Text for people.

use anyhow::{Context, Result};
use rocsys_reader::Process;
use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Spells out the characters that would move a terminal's cursor, or reverse its text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text
        .bytes()
        .fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
    {
        return text.into();
    }
    let mut safe = String::new();
    for letter in text.chars() {
        if letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe.into()
}

/// A line on stderr. A closed stderr changes no exit status.
pub fn say(message: impl Display) {
    let line = format!("rocsys-perfetto: {}\n", printable(&message.to_string()));
    io::stderr().write_all(line.as_bytes()).ok();
}

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(bytes)
        .and_then(|()| stdout.flush())
        .context("cannot write to stdout")
}

/// A reader such as `head` that has seen enough is no failure.
pub fn unless_pipe_closed(result: Result<()>) -> Result<()> {
    let kind = result
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref())
        .map(io::Error::kind);
    if kind == Some(io::ErrorKind::BrokenPipe) {
        Ok(())
    } else {
        result
    }
}

fn scaled(value: f64, units: [&str; 4]) -> String {
    let power = (1..4)
        .take_while(|power| value.abs() >= 0.9995 * 1e3f64.powi(*power))
        .count();
    let value = value / 1e3f64.powi(power as i32);
    let decimals = if power == 0 {
        0
    } else {
        usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995)
    };
    format!("{value:.decimals$} {}", units[power])
}

pub fn duration(ns: u64) -> String {
    scaled(ns as f64, ["ns", "us", "ms", "s"])
}

pub fn size(bytes: u64) -> String {
    scaled(bytes as f64, ["B", "KB", "MB", "GB"])
}

/// `1 kernel`, `2 copies`, `3 processes`.
pub fn count(number: u64, noun: &str) -> String {
    match noun.strip_suffix("py") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}pies"),
        None => format!(
            "{number} {noun}{}",
            if noun.ends_with(['s', 'h']) {
                "es"
            } else {
                "s"
            }
        ),
    }
}

/// How a process is named in a sentence.
pub fn process(process: &Process) -> String {
    match process.rank() {
        Some(rank) => format!("rank {rank}"),
        None => format!("pid {}", process.original_pid()),
    }
}

#[test]
fn figures_have_three_digits() {
    let texts = [0, 999, 1000, 12_345, 999_600, 1_234_000_000_000].map(duration);
    assert_eq!(
        texts,
        ["0 ns", "999 ns", "1.00 us", "12.3 us", "1.00 ms", "1234 s"]
    );
}
