//! `run`: starts a program under the tracer, stands in for it until it ends, and sees to its traces.

mod environment;
mod excuses;
mod flags;
pub mod keeper;
mod notes;
mod program;
mod signals;
mod summary;

use std::{
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::Result;
use rocsys_settings::Settings;

use crate::{library, text};
use flags::Flags;
use keeper::Keeper;
use notes::Mailbox;

/// How long processes that outlive the program get to turn out dead.
const GRACE: Duration = Duration::from_millis(20);
/// A signal that ended the program has often gone to its children too.
const GRACE_AFTER_SIGNAL: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let settings = Settings::load(&args.flags.given)?;
    let library = library::path()?;
    let name = &args.command[0];
    let mut command = Command::new(name);
    command.args(&args.command[1..]);

    signals::hold_all();
    let mailbox = Mailbox::create()?;
    environment::prepare(&mut command, &args.flags, &settings, &library, &mailbox)?;
    let mut keeper = Keeper::start(&mailbox, &settings.recovery_dir)?;
    let program = match program::start(command) {
        Ok(program) => program,
        Err(cause) => {
            text::say(format_args!("cannot run {}: {cause}", name.display()));
            let is_missing = cause.kind() == ErrorKind::NotFound;
            return Ok(if is_missing { 127 } else { 126 }.into());
        }
    };
    mailbox.remove_abandoned();
    let status = program::stand_in_for(program, &mut keeper)?;

    let grace = status.signal().map_or(GRACE, |_| GRACE_AFTER_SIGNAL);
    let outcome = notes::settle(mailbox.path(), &settings.recovery_dir, grace);
    drop((mailbox, keeper));
    summary::print(&outcome, name, settings.quiet);
    Ok(program::end_as(status))
}
