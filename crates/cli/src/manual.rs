//! `completions` and `man`: what the definition of the command line gives to shells and to `man`.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

pub fn completions(whole: &Command, shell: Shell) -> Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(whole), whole.get_name(), &mut script);
    // For bash, it spells a hyphenated name in two ways, and then matches no subcommand.
    let script = String::from_utf8(script)?.replace("rocsys__subcmd__perfetto", "rocsys__perfetto");
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

pub fn pages(whole: &Command, folder: &Path) -> Result<ExitCode> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(public(whole), folder))
        .with_context(|| format!("cannot write into {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// The generator of completions would offer hidden subcommands too.
fn public(whole: &Command) -> Command {
    let shown = whole.get_subcommands().filter(|one| !one.is_hide_set());
    Command::new(whole.get_name().to_owned())
        .about(whole.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .subcommands(shown.cloned())
}
