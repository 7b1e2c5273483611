//! Writes `docs/settings.md` from the tables that the tracer itself uses.

use crate::output::placeholders::PLACEHOLDERS;
use crate::process::LAUNCHERS;
use crate::{DEFINITIONS, Source};

/// The manual page on settings, in Markdown.
pub fn manual() -> String {
    let settings = DEFINITIONS.iter().map(|setting| {
        let flag = format!("--{} {}", setting.flag(), setting.value_name);
        let (flag, variable) = (code(&flag), code(&setting.variable()));
        let (default, help) = (code(setting.default), setting.help);
        format!("| {flag} | {variable} | {default} | {help} |")
    });
    let sources = Source::ALL.iter().map(|source| {
        let default = if source.is_default() { "yes" } else { "no" };
        format!("| `{}` | {default} | {} |", source.name(), source.help())
    });
    let placeholders = PLACEHOLDERS.iter().map(|placeholder| {
        let short = placeholder.letter.map(|letter| format!(", `%{letter}`"));
        let (name, short) = (placeholder.name, short.unwrap_or_default());
        format!("| `%{name}%`{short} | {} |", placeholder.help)
    });
    let launchers: Vec<_> = LAUNCHERS.iter().map(|(rank, _)| code(rank)).collect();
    format!(
        include_str!("manual.md"),
        settings = settings.collect::<Vec<_>>().join("\n"),
        sources = sources.collect::<Vec<_>>().join("\n"),
        placeholders = placeholders.collect::<Vec<_>>().join("\n"),
        launchers = launchers.join(", "),
    )
}

fn code(text: &str) -> String {
    match text {
        "" => "none".into(),
        _ => format!("`{}`", text.replace('|', "\\|")),
    }
}
