//! Reads the TOML file into the same text values that flags and variables give.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::Error;
use crate::load::Given;

/// Stops a trace or a device that was named by mistake from being read into every process.
const LARGEST_FILE: u64 = 1_000_000;

pub(crate) fn read(path: &Path) -> Result<Vec<Given>, Error> {
    let text = read_text(path).map_err(|cause| Error::UnreadableFile {
        path: path.into(),
        cause,
    })?;
    let line_of = |offset| 1 + text.bytes().take(offset).filter(|b| *b == b'\n').count();
    let bad_file = |offset, reason: &str| Error::BadFile {
        path: path.into(),
        line: line_of(offset),
        reason: reason.into(),
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().unwrap_or_default().start;
        // Quoted with escapes, the line shows characters that an editor hides.
        let line = text.lines().nth(line_of(offset) - 1).unwrap_or_default();
        let (cause, line) = (error.message(), &line[..line.floor_char_boundary(80)]);
        let reason = format!("{cause}, in {line:?}; write key = \"value\"");
        bad_file(offset, &reason)
    })?;

    let settings = table.get_ref().iter().map(|(key, value)| {
        let (name, offset) = (key.get_ref(), key.span().start);
        let value = as_text(value.get_ref()).map_err(|reason| bad_file(offset, reason))?;
        let place = format!("{name:?} ({path:?}, line {})", line_of(offset));
        let given = Given::new(name, place, &value, |definition| definition.name.into())?;
        match given.definition.name {
            "config" => Err(bad_file(offset, "a settings file cannot name another")),
            _ => Ok(given),
        }
    });
    settings.collect()
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?.take(LARGEST_FILE + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(io::Error::other("it is larger than 1 MB"));
    }
    text
}

fn as_text(value: &DeValue<'_>) -> Result<String, &'static str> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        DeValue::Boolean(switch) => Ok(switch.to_string()),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| as_text(item.get_ref()));
            Ok(items.collect::<Result<Vec<_>, _>>()?.join(","))
        }
        DeValue::Datetime(_) => Err("no setting takes a date; put text in quotes"),
        DeValue::Table(_) => Err("settings stand at the top of the file, in no [section]"),
    }
}
