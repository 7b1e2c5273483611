//! Pieces of output that several formats have.

use rocsys_reader::{Process, Track, Value};

#[inline]
pub fn integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub fn hexadecimal(out: &mut Vec<u8>, value: u64) {
    let digit = |place: u32| b"0123456789abcdef"[(value >> (4 * place)) as usize & 15];
    out.extend_from_slice(b"0x");
    out.extend((0..=(value | 1).ilog2() / 4).rev().map(digit));
}

#[inline]
pub fn json_text(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a vector takes any bytes");
}

/// A pointer is a string, as JavaScript's numbers are too short for it.
#[inline]
pub fn json_value(out: &mut Vec<u8>, value: Value<&str>) {
    match value {
        Value::Uint(value) => integer(out, value),
        Value::Int(value) => integer(out, value),
        Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Value::Double(value) => out.extend(serde_json::Value::from(value).to_string().bytes()),
        Value::Text(text) => json_text(out, text),
        Value::Pointer(value) => {
            out.push(b'"');
            hexadecimal(out, value);
            out.push(b'"');
        }
    }
}

pub fn json_object<'a>(out: &mut Vec<u8>, args: impl Iterator<Item = (&'a str, Value<&'a str>)>) {
    out.push(b'{');
    args.for_each(|(name, value)| {
        json_text(out, name);
        out.push(b':');
        json_value(out, value);
        out.push(b',');
    });
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

/// `GPU 1 Stream 0`: a track's name, with its agent's.
pub fn track_title(track: &Track) -> String {
    match track.agent() {
        Some((number, agent)) => format!(
            "{} {number} {}",
            agent.name.split(' ').next().unwrap_or_default(),
            track.name
        ),
        None => track.name.clone(),
    }
}

/// The host's name, made safe as the name of a folder.
pub fn host_folder(process: &Process) -> String {
    let safe = |letter: char| {
        if letter.is_ascii_alphanumeric() || "-.".contains(letter) {
            letter
        } else {
            '_'
        }
    };
    let name: String = process
        .host()
        .trim_start_matches('.')
        .chars()
        .take(100)
        .map(safe)
        .collect();
    if name.is_empty() {
        "unknown".into()
    } else {
        name
    }
}
