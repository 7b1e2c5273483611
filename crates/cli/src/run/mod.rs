//! `run`: starts a program under the tracer, stands in for it until it ends, and sees to its traces.

mod environment;
mod flags;
pub mod keeper;
mod notes;
mod program;
mod summary;

use std::{
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

use anyhow::Result;
use rocsys_settings::Settings;

use crate::{library, signals, text, view};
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
    /// Open the traces in the Perfetto UI when the program has ended
    #[arg(long, help_heading = "Viewing")]
    view: bool,
    #[command(flatten)]
    viewing: view::Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", help_heading = None)]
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
    if args.view && !outcome.traces.is_empty() {
        // What ended the program is not meant for the viewer.
        while signals::take(None, Some(Duration::ZERO)).is_some() {}
        let together = view::fit_together(&outcome.traces);
        match view::Viewer::open(&outcome.traces, together, &args.viewing) {
            Ok(viewer) => {
                thread::spawn(|| viewer.serve());
                signals::await_interrupt();
            }
            Err(error) => text::say(format_args!("{error:#}")),
        }
    }
    Ok(program::end_as(status))
}
