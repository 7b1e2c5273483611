//! The `rocsys-perfetto` command. Each subcommand is a module.

mod library;
mod recover;
mod run;
mod text;
mod traces;

use std::process::ExitCode;

use clap::Parser;

/// Traces AMD GPU programs into Perfetto
#[derive(Parser)]
#[command(name = "rocsys-perfetto", version)]
enum Command {
    /// Run a program and trace it
    Run(run::Args),
    /// Complete the traces of processes that died
    Recover(recover::Args),
    /// Print the path of the tracer's library, for LD_PRELOAD
    Library,
    #[command(hide = true, name = run::keeper::SUBCOMMAND)]
    Keeper,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::main(args),
        Command::Recover(args) => recover::main(args),
        Command::Library => library::main(),
        Command::Keeper => run::keeper::main(),
    };
    outcome.unwrap_or_else(|error| {
        text::say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
