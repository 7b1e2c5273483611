//! The variables that carry the library and its settings to every process of the program.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{self, Path},
    process::Command,
};

use anyhow::{Context, Result};
use rocsys_settings::{
    DEFINITIONS, Definition, ENABLE_VARIABLE, OutputPattern, ProcessFacts, RUN_DIR_VARIABLE,
    Settings,
};

use super::{flags::Flags, notes::Mailbox};

/// Holds the folder where `run` was typed, if a pattern cannot spell its name.
const FOLDER_VARIABLE: &str = "ROCSYS_RUN_FOLDER";

pub fn prepare(
    command: &mut Command,
    flags: &Flags,
    settings: &Settings,
    library: &Path,
    mailbox: &Mailbox,
) -> Result<()> {
    let mut preload = OsString::from(library);
    if let Some(others) = env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        // Theirs stay first: a sanitizer's runtime refuses any other place.
        preload = [others, preload].join(OsStr::new(":"));
    }
    command.env("LD_PRELOAD", preload);
    command.env(ENABLE_VARIABLE, "1");
    command.env(RUN_DIR_VARIABLE, mailbox.path());

    for setting in DEFINITIONS {
        let flag = flags.given.iter().find(|(name, _)| *name == setting.name);
        let mut value = flag.map(|(_, value)| OsString::from(value));
        for (name, inherited) in env::vars_os().filter(|(name, _)| spells(name, setting)) {
            command.env_remove(name);
            value = value.or(Some(inherited).filter(|value| !value.is_empty()));
        }
        // Paths start from here, wherever a process of the program starts.
        let value = match setting.name {
            "output" => Some(anchor(&settings.output, command)?),
            "recovery_dir" if settings.config.is_some() => Some((&settings.recovery_dir).into()),
            _ if matches!(setting.value_name, "FILE" | "FOLDER") => value.map(absolute),
            _ => value,
        };
        command.envs(value.map(|value| (setting.variable(), value)));
    }
    Ok(())
}

/// Two spellings of one variable would contradict each other.
fn spells(name: &OsStr, setting: &Definition) -> bool {
    let letters = |name: &str| name.replace(['_', '-', ' '], "").to_uppercase();
    letters(&name.to_string_lossy()) == letters(&setting.variable())
}

fn absolute(path: OsString) -> OsString {
    let text = path.to_str().map(str::trim);
    let text = text.filter(|text| !Path::new(text).starts_with("~"));
    let absolute = text.and_then(|text| path::absolute(text).ok());
    absolute.map_or(path, Into::into)
}

fn anchor(pattern: &OutputPattern, command: &mut Command) -> Result<OsString> {
    if !is_relative(pattern) {
        return Ok(pattern.to_string().into());
    }
    let here = env::current_dir().context("the working folder cannot be used")?;
    Ok(match here.to_str() {
        Some(here) if !here.contains(['%', '$', '{', '}']) => format!("{here}/{pattern}").into(),
        _ => {
            command.env(FOLDER_VARIABLE, here);
            format!("%env{{{FOLDER_VARIABLE}}}%/{pattern}").into()
        }
    })
}

fn is_relative(pattern: &OutputPattern) -> bool {
    const MARK: &str = "\0";
    let mut facts = ProcessFacts::current();
    facts.cwd = MARK.into();
    // The mark comes twice if the pattern itself starts with the working folder.
    let path = pattern.expand(&facts);
    (path.strip_prefix(MARK)).is_ok_and(|rest| !rest.to_string_lossy().starts_with(MARK))
}
