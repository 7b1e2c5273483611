//! Matches words as people type them, and suggests the nearest when none matches.

/// Lower-cases a word and drops spaces, `-` and `_`, so that equal words compare equal.
pub fn fold(word: &str) -> String {
    word.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, '-' | '_'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// The candidate most like `word`; the first of equals.
pub fn nearest<'a, T>(word: &str, candidates: &'a [T], name: impl Fn(&T) -> &str) -> &'a T {
    let word = fold(word);
    let distance = |candidate: &T| 1.0 - strsim::jaro_winkler(&word, &fold(name(candidate)));
    candidates
        .iter()
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        .expect("there is always a candidate")
}

/// The value of the choice that `word` names.
pub fn choose<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let folded = fold(word);
    if let Some((_, value)) = choices.iter().find(|(name, _)| fold(name) == folded) {
        return Ok(*value);
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    Err(format!(
        "{word:?} is not one of {}; the nearest is {}",
        names.join(", "),
        nearest(word, &names, |name| name)
    ))
}
