//! The tables of traced functions, kept for every session that this process or its children start.

use std::sync::OnceLock;

use crate::{
    record::{Api, Definition, Function, WordKind},
    session,
};

static TABLES: [OnceLock<Definition>; Api::COUNT] = [const { OnceLock::new() }; Api::COUNT];

/// Call this before recording any of a library's functions. Their ids follow their order.
pub fn declare(api: Api, functions: impl FnOnce() -> Vec<Function>) {
    let table = &TABLES[api as usize];
    if table.get().is_none() {
        session::define_if_started(table.get_or_init(|| Definition::Functions(api, functions())));
    }
}

/// As `declare`, just before a call is recorded: it starts the session. False if the trace did not
/// get the table.
pub fn declare_and_start(api: Api, functions: impl FnOnce() -> Vec<Function>) -> bool {
    session::define(TABLES[api as usize].get_or_init(|| Definition::Functions(api, functions())))
}

pub fn definitions() -> impl Iterator<Item = Definition> {
    TABLES.iter().filter_map(OnceLock::get).cloned()
}

/// The kind of a one-word type in a `functions.txt`.
pub fn word_kind(name: &str) -> Option<WordKind> {
    Some(match name {
        "ptr" => WordKind::Pointer,
        "str" => WordKind::Text,
        "stream" => WordKind::Stream,
        "bool" => WordKind::Bool,
        "f32" => WordKind::Float,
        "f64" => WordKind::Double,
        _ => match name.split_at_checked(1)? {
            ("u", bits) => WordKind::Unsigned(bits.parse().ok()?),
            ("i", bits) => WordKind::Signed(bits.parse().ok()?),
            _ => return None,
        },
    })
}
