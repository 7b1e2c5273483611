//! The program's own events. A text is read only if it is recorded.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::{
    os::shielded,
    record::{Definition, Gauge, Kind, MAX_TEXT_BYTES},
    session::{self, Recorder},
    sources,
};

/// Whether it was recorded.
#[inline(always)]
pub fn write<'a>(kind: Kind, words: &[u64], name: impl FnOnce() -> &'a [u8]) -> bool {
    let is_recorded = session::is_recording();
    if is_recorded {
        Recorder::current().write_text(kind, words, name());
    }
    is_recorded
}

/// Gives the session that has the slice, or 0.
#[inline(always)]
pub fn begin<'a>(name: impl FnOnce() -> &'a [u8]) -> u32 {
    match write(Kind::Push, &[], name) {
        true => session::id(),
        false => 0,
    }
}

#[inline(always)]
pub fn end(slice: u32) {
    if slice != 0 && slice == session::id() {
        Recorder::current().write_words(Kind::Pop, 0, &[]);
    }
}

/// The low half of `state` is one more than the gauge's id, and the high half is the session that
/// was told of it.
#[inline(always)]
pub fn set<'a>(state: &AtomicU64, name_and_unit: impl FnOnce() -> [&'a [u8]; 2], value: f64) {
    if !session::is_recording() {
        return;
    }
    let known = state.load(SeqCst);
    let id = match (known >> 32) as u32 {
        told if told != 0 && told == session::id() => Some((known as u32).wrapping_sub(1)),
        _ => shielded(|| define(state, name_and_unit())).flatten(),
    };
    if let Some(id) = id {
        Recorder::current().write_words(Kind::Gauge, id, &[value.to_bits()]);
    }
}

#[cold]
fn define(state: &AtomicU64, texts: [&[u8]; 2]) -> Option<u32> {
    let _ = state.compare_exchange(0, u64::from(sources::new_gauge_id()) + 1, SeqCst, SeqCst);
    let number = state.load(SeqCst) as u32;
    let [name, unit] = texts.map(|text| {
        let text = String::from_utf8_lossy(text);
        text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
    });
    let gauge = Gauge {
        agent: None,
        name,
        unit,
        description: String::new(),
    };
    session::define(&Definition::Gauge(number - 1, gauge)).then(|| {
        state.store(u64::from(session::id()) << 32 | u64::from(number), SeqCst);
        number - 1
    })
}
