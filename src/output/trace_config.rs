//! Reads a Perfetto `TraceConfig`, as text or binary.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use protobuf::{Message, descriptor::FileDescriptorProto, reflect::FileDescriptor, text_format};

use crate::bridge::service;

pub const DATA_SOURCE: &str = "rocsys";
const SCHEMA: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trace_config.schema"));
const LARGEST_FILE: u64 = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("the trace config {path:?} cannot be used: {cause}")]
pub struct Error {
    pub path: PathBuf,
    pub cause: String,
}

/// The config in its binary form.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let path = path.to_owned();
    read_file(&path).map_err(|cause| Error { path, cause })
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err("it is larger than 1 MB".into());
    }
    // The tag of a binary config's data source is a control character.
    if !bytes
        .iter()
        .any(|b| b.is_ascii_control() && !b.is_ascii_whitespace())
    {
        bytes = parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))?;
    }
    match service::config_records(&bytes, DATA_SOURCE) {
        true => Ok(bytes),
        false => Err(format!(
            "it is no TraceConfig with data_sources {{ config {{ name: \"{DATA_SOURCE}\" }} }}"
        )),
    }
}

fn parse(text: &str) -> Result<Vec<u8>, String> {
    let schema = FileDescriptorProto::parse_from_bytes(SCHEMA)
        .and_then(|file| FileDescriptor::new_dynamic(file, &[]))
        .expect("the build has checked the schema");
    let message = schema.message_by_package_relative_name("TraceConfig");
    let mut config = message.expect("the schema has it").new_instance();
    // The parser's message starts with the line and the column.
    text_format::merge_from_str(&mut *config, &without_optional_marks(text))
        .map_err(|error| format!("line {error}"))?;
    config.write_to_bytes_dyn().map_err(|e| e.to_string())
}

/// The format allows `,` or `;` after a field and `:` before a message, but the parser does not.
fn without_optional_marks(text: &str) -> String {
    let mut plain = String::new();
    // What ends the string or the comment that is being read.
    let (mut closer, mut is_escaped) = (None, false);
    for (at, mut letter) in text.char_indices() {
        match (closer, letter) {
            _ if is_escaped => is_escaped = false,
            (Some('"' | '\''), '\\') => is_escaped = true,
            (Some(_), _) => closer = closer.filter(|&closer| closer != letter),
            (None, '"' | '\'') => closer = Some(letter),
            (None, '#') => closer = Some('\n'),
            (None, ',' | ';') => letter = ' ',
            (None, ':') if text[at + 1..].trim_start().starts_with(['{', '<']) => letter = ' ',
            (None, _) => {}
        }
        plain.push(letter);
    }
    plain
}
