//! Splits an output pattern into text and placeholders.

use super::placeholders::PLACEHOLDERS;
use crate::{values, words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Text(String),
    /// An index into [`PLACEHOLDERS`].
    Fact(usize),
    Argument(usize),
    Variable(String),
    Cwd,
}

pub(super) fn parse(pattern: &str) -> Result<Vec<Part>, String> {
    if pattern.contains(char::is_control) {
        return Err("it holds a control character".into());
    }
    let (mut parts, mut rest) = match values::below_home(pattern) {
        Some(rest) => (vec![Part::Variable("HOME".into())], rest),
        None => (Vec::new(), pattern),
    };
    while !rest.is_empty() {
        let (part, after) = first_part(rest)?;
        parts.push(part);
        rest = after;
    }
    Ok(parts)
}

/// The part at the start of `text`, and what follows it.
fn first_part(text: &str) -> Result<(Part, &str), String> {
    for (opening, closing) in [("%env{", "}%"), ("$env{", "}"), ("%q{", "}"), ("${", "}")] {
        if let Some((start, rest)) = text.split_at_checked(opening.len())
            && start.eq_ignore_ascii_case(opening)
        {
            return match rest.split_once('}') {
                Some((name, _))
                    if !name.trim().is_empty() && rest[name.len()..].starts_with(closing) =>
                {
                    let after = &rest[name.len() + closing.len()..];
                    Ok((Part::Variable(name.trim().into()), after))
                }
                _ => Err(format!("write a variable as {opening}NAME{closing}")),
            };
        }
    }
    if let Some(after) = text.strip_prefix("%%") {
        Ok((Part::Text("%".into()), after))
    } else if let Some(rest) = text.strip_prefix('%') {
        after_percent(rest)
    } else if let Some((name, after)) = text.strip_prefix('{').and_then(|t| t.split_once('}')) {
        let part = named(name).ok_or_else(|| unknown(&format!("{{{name}}}"), name))?;
        Ok((part, after))
    } else {
        let next = text
            .char_indices()
            .skip(1)
            .find(|(_, c)| "%${".contains(*c));
        let (plain, after) = text.split_at(next.map_or(text.len(), |(at, _)| at));
        Ok((Part::Text(plain.into()), after))
    }
}

fn after_percent(rest: &str) -> Result<(Part, &str), String> {
    if let Some((name, after)) = rest.split_once('%')
        && let Some(part) = named(name)
    {
        return Ok((part, after));
    }
    // A short form is one letter alone, so that `%hostnme%` is a mistake and not `%h` and text.
    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let word = &rest[..rest.len() - after.len()];
    if let Ok(letter) = word.to_ascii_lowercase().parse::<char>()
        && let Some(index) = PLACEHOLDERS.iter().position(|p| p.letter == Some(letter))
    {
        return Ok((Part::Fact(index), after));
    }
    match rest.split(['%', '/', '.', '-']).next() {
        Some(name) if !word.is_empty() => Err(unknown(&format!("%{name}"), name)),
        _ => Err("a % starts a placeholder; write %% for the sign itself".into()),
    }
}

fn named(name: &str) -> Option<Part> {
    // In `%pid_%rank%` the first placeholder lacks its end, and is not `pid` spelled with a `_`.
    if name.ends_with(['-', '_']) {
        return None;
    }
    let name = words::fold(name);
    if name == "cwd" {
        return Some(Part::Cwd);
    }
    let argument = name.strip_prefix("arg").and_then(|n| n.parse().ok());
    let fact = || {
        PLACEHOLDERS
            .iter()
            .position(|p| words::fold(p.name) == name)
    };
    argument
        .map(Part::Argument)
        .or_else(|| fact().map(Part::Fact))
}

fn unknown(written: &str, name: &str) -> String {
    let names: Vec<_> = PLACEHOLDERS.iter().map(|p| p.name).chain(["cwd"]).collect();
    let nearest = words::nearest(name, &names, |name| name);
    format!("{written} is not a placeholder; the nearest is %{nearest}%")
}
