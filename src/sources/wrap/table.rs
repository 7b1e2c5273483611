//! What a library's table holds, and whether the session knows of it.

use std::{
    cell::Cell,
    sync::atomic::{
        AtomicU8,
        Ordering::{Acquire, Release},
    },
};

use super::MAX_WORDS;
use crate::{
    os::shielded,
    record::{Api, Function, FunctionId, Parameter, WordKind},
    sources::{functions, libraries},
};

/// The first call declares the table, which starts the session.
const UNDECLARED: u8 = 0;
const OPEN: u8 = 1;
/// Calls are not recorded, and start nothing.
const CLOSED: u8 = 2;

pub struct Table {
    api: Api,
    entries: &'static [Entry],
    state: AtomicU8,
}

impl Table {
    pub const fn new(api: Api, entries: &'static [Entry]) -> Self {
        Self {
            api,
            entries,
            state: AtomicU8::new(UNDECLARED),
        }
    }

    /// Starts the session, and tells it of the functions. False for a call that the tracer itself
    /// has caused, as its allocator's are.
    #[inline(always)]
    pub fn ensure_declared(&self) -> bool {
        self.is_open() || (self.state.load(Acquire) == UNDECLARED && self.declare())
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.state.load(Acquire) == OPEN
    }

    /// For a library whose calls must not start a session. They are recorded from `open` on.
    pub fn close(&self) {
        self.state.store(CLOSED, Release);
    }

    /// Tells every session to come of the functions.
    pub fn declare_for_later(&self) {
        functions::declare(self.api, || self.describe());
    }

    pub fn open(&self) {
        self.state.store(OPEN, Release);
    }

    fn describe(&self) -> Vec<Function> {
        self.entries.iter().map(Entry::describe).collect()
    }

    #[cold]
    fn declare(&self) -> bool {
        thread_local! {
            static DECLARING: Cell<bool> = const { Cell::new(false) };
        }
        if !DECLARING.replace(true) {
            shielded(|| {
                if functions::declare_and_start(self.api, || self.describe()) {
                    self.open();
                    libraries::announce();
                }
            });
            DECLARING.set(false);
        }
        self.is_open()
    }
}

/// One line of a table.
#[derive(Clone, Copy)]
pub struct Entry {
    pub(super) table: &'static Table,
    pub(super) function: FunctionId,
    /// `symbol\0title;parameters;results`. As one string, they cost one relocation at load.
    pub(super) names: &'static str,
    parameters: &'static [Option<WordKind>],
    derived: &'static [WordKind],
    pub(super) results: &'static [WordKind],
    /// A bit for each parameter that is recorded, and how many those are.
    pub(super) recorded: u32,
    pub(super) recorded_count: u8,
    pub(super) has_text: bool,
}

impl Entry {
    pub const fn new(
        table: &'static Table,
        function: FunctionId,
        names: &'static str,
        parameters: &'static [Option<WordKind>],
        derived: &'static [WordKind],
        results: &'static [WordKind],
    ) -> Self {
        assert!(parameters.len() + derived.len() <= MAX_WORDS && results.len() <= MAX_WORDS);
        let (mut recorded, mut has_text, mut index) = (0_u32, false, 0);
        while index < parameters.len() + derived.len() {
            let kind = match index.checked_sub(parameters.len()) {
                Some(index) => Some(derived[index]),
                None => parameters[index],
            };
            recorded |= ((index < parameters.len() && kind.is_some()) as u32) << index;
            has_text |= matches!(kind, Some(WordKind::Text));
            index += 1;
        }
        Self {
            table,
            function,
            names,
            parameters,
            derived,
            results,
            recorded,
            recorded_count: recorded.count_ones() as u8,
            has_text,
        }
    }

    /// Of the parameters, and then of the derived words.
    pub(super) fn kinds(&self) -> impl Iterator<Item = Option<WordKind>> {
        let derived = self.derived.iter().copied().map(Some);
        self.parameters.iter().copied().chain(derived)
    }

    fn describe(&self) -> Function {
        let mut parts = self.names.split(['\0', ';']);
        let [symbol, title, parameters, results] = [(); 4].map(|()| parts.next().unwrap_or(""));
        let parameter = |(name, kind): (&str, Option<WordKind>)| Some(Parameter::new(name, kind?));
        let parameters = parameters.split(' ').zip(self.kinds());
        let results = results
            .split(' ')
            .zip(self.results.iter().copied().map(Some));
        Function {
            name: if title.is_empty() { symbol } else { title }.into(),
            parameters: parameters.filter_map(parameter).collect(),
            results: results.filter_map(parameter).collect(),
        }
    }
}
