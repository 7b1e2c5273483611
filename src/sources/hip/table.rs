//! Where each HIP release puts each call's arguments, from `functions.txt`.

use std::collections::BTreeMap;

use crate::{
    record::{Parameter, WordKind},
    sources::functions::word_kind,
};

const FUNCTIONS: &str = include_str!("functions.txt");
const SLOTS: &str = include_str!("slots.txt");

/// One word of a call's arguments. A `dim3` has three.
#[derive(Debug)]
pub struct Field {
    pub parameter: Parameter,
    /// In bytes from the start of the arguments. `None` if HIP does not fill it in.
    pub offset: Option<u16>,
}

pub struct Release {
    pub name: &'static str,
    /// The size of `hip_api_data_t`, after which HIP keeps a tracer's callbacks.
    pub block_bytes: usize,
    /// Each function's parameters, as the table has them.
    functions: BTreeMap<&'static str, &'static str>,
}

fn version(name: &str) -> Option<(u32, u32)> {
    let (major, minor) = name.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// For each slot of the dispatch table, the name under which HIP reports its calls.
pub fn slots() -> impl Iterator<Item = &'static str> {
    let names = SLOTS.lines().filter(|line| !line.starts_with('#'));
    names.map(|name| match name {
        "hipChooseDevice" => "hipChooseDeviceR0600",
        _ => name.strip_suffix("_spt").unwrap_or(name),
    })
}

/// The size of a type. A narrower one counts as a word.
pub fn bytes_of(kind: &str) -> usize {
    match kind {
        "dim3" => 12,
        "extent" => 24,
        _ => (kind.strip_prefix("blob").and_then(|n| n.parse().ok())).unwrap_or(8),
    }
}

/// From the oldest to the newest.
pub fn releases() -> impl Iterator<Item = Release> {
    FUNCTIONS.lines().filter_map(|line| {
        let (name, block_bytes) = line.strip_prefix("release ")?.split_once(' ')?;
        let functions = FUNCTIONS.lines().filter_map(|line| {
            let (function, rest) = line.split_once(' ')?;
            let (range, parameters) = rest.split_once(' ').unwrap_or((rest, ""));
            let (first, last) = range.split_once('-')?;
            (version(first)?..=version(last)?)
                .contains(&version(name)?)
                .then_some((function, parameters))
        });
        Some(Release {
            name,
            block_bytes: block_bytes.parse().ok()?,
            functions: functions.collect(),
        })
    })
}

/// The releases whose layouts are known.
pub fn release_names() -> Vec<&'static str> {
    releases().map(|release| release.name).collect()
}

impl Release {
    /// The release that has exactly these functions. Asking HIP for its version would start it.
    pub fn with_functions<'a>(names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut names: Vec<_> = names.collect();
        names.sort_unstable();
        names.dedup();
        releases().find(|release| release.functions.keys().eq(&names))
    }

    pub fn newest() -> Self {
        releases().last().expect("the table lists releases")
    }

    pub fn has(&self, function: &str) -> bool {
        self.functions.contains_key(function)
    }

    /// The name, type and offset of each parameter.
    fn parameters(&self, function: &str) -> impl Iterator<Item = [&'static str; 3]> {
        let parameters = self.functions.get(function).copied().unwrap_or("");
        parameters.split_whitespace().filter_map(|parameter| {
            let (name, rest) = parameter.split_once(':')?;
            rest.split_once('@').map(|(kind, at)| [name, kind, at])
        })
    }

    /// The fields where HIP puts them for a tracer's callback.
    pub fn fields(&self, function: &str) -> Vec<Field> {
        let fields = |[name, kind, at]: [&str; 3]| fields_of(name, kind, at.parse().ok());
        self.parameters(function).flat_map(fields).collect()
    }

    /// The fields where `place` puts them, given each parameter's type in turn.
    pub fn fields_at(&self, function: &str, mut place: impl FnMut(&str) -> u16) -> Vec<Field> {
        let fields = |[name, kind, _]: [&str; 3]| fields_of(name, kind, Some(place(kind)));
        self.parameters(function).flat_map(fields).collect()
    }
}

/// The words of one parameter.
fn fields_of(name: &str, kind: &str, offset: Option<u16>) -> Vec<Field> {
    let parts = |suffixes: &[&str], bits: u8| {
        let part = |(index, suffix)| Field {
            parameter: Parameter::new(format!("{name}_{suffix}"), WordKind::Unsigned(bits)),
            offset: offset.map(|offset| offset + index * u16::from(bits / 8)),
        };
        (0..).zip(suffixes).map(part).collect()
    };
    match kind {
        "dim3" => parts(&["x", "y", "z"], 32),
        "extent" => parts(&["width", "height", "depth"], 64),
        // Of another structure, the first word is shown: an address, or the start of a handle.
        _ => {
            let parameter = Parameter::new(name, word_kind(kind).unwrap_or(WordKind::Pointer));
            vec![Field { parameter, offset }]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::hip::call::MAX_WORDS;

    #[test]
    fn every_release_is_told_by_its_functions_and_no_other_set_is() {
        for release in releases() {
            let names = || release.functions.keys().copied();
            assert_eq!(Release::with_functions(names()).unwrap().name, release.name);
            assert!(Release::with_functions(names().chain(["hipNew"])).is_none());
        }
        assert!(release_names().contains(&"6.4"));
    }

    #[test]
    fn every_field_can_be_read_as_a_word_within_the_block() {
        for release in releases() {
            for function in release.functions.keys() {
                let fields = release.fields(function);
                assert!(fields.len() <= MAX_WORDS, "{function}");
                for offset in fields.iter().filter_map(|field| field.offset) {
                    assert!(
                        16 + usize::from(offset) <= release.block_bytes,
                        "{function}"
                    );
                }
            }
        }
    }
}
