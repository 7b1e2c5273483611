//! The `rocsys-perfetto` command. Each subcommand is a module.

mod control;
mod doctor;
mod library;
mod manual;
mod program_file;
mod recover;
mod run;
mod signals;
mod text;
mod traces;
mod view;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

/// Traces AMD GPU programs into Perfetto
#[derive(Parser)]
#[command(name = "rocsys-perfetto", version)]
enum Command {
    /// Run a program and trace it
    Run(run::Args),
    /// Open traces in the Perfetto UI
    View(view::Args),
    /// Print figures and findings from traces
    Report(rocsys_report::Args),
    /// Join the traces of ranks and hosts into one, on one clock
    Merge(rocsys_rewrite::merge::Args),
    /// Keep a part of a trace: a time, a ROCTx range, ranks or categories
    Cut(rocsys_rewrite::cut::Args),
    /// Write traces as text, CSV, JSON, CTF or Parquet
    Convert(rocsys_convert::Args),
    /// Start, stop or snapshot the trace of a running process
    Control(control::Args),
    /// Complete the traces of processes that died
    Recover(recover::Args),
    /// Show what can be traced on this machine, and why the rest cannot
    Doctor(doctor::Args),
    /// Print the path of the tracer's library, for LD_PRELOAD
    Library,
    /// Print the script that lets a shell complete this command
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Write the man pages of this command
    Man {
        /// Where they go, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
    #[command(hide = true, name = run::keeper::SUBCOMMAND)]
    Keeper,
    #[command(hide = true, name = doctor::probe::SUBCOMMAND)]
    Probe { hip: PathBuf },
    #[command(hide = true, name = doctor::counters::SUBCOMMAND)]
    ProbeCounters { sdk: PathBuf },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::main(args),
        Command::Report(args) => rocsys_report::run(args).map(|()| ExitCode::SUCCESS),
        Command::Merge(args) => rocsys_rewrite::merge::run(args).map(|()| ExitCode::SUCCESS),
        Command::Cut(args) => rocsys_rewrite::cut::run(args).map(|()| ExitCode::SUCCESS),
        Command::Convert(args) => rocsys_convert::run(args).map(|()| ExitCode::SUCCESS),
        Command::Control(args) => control::main(args),
        Command::Recover(args) => recover::main(args),
        Command::View(args) => view::main(args),
        Command::Doctor(args) => doctor::main(args),
        Command::Probe { hip } => doctor::probe::main(&hip),
        Command::ProbeCounters { sdk } => doctor::counters::main(&sdk),
        Command::Library => library::main(),
        Command::Completions { shell } => manual::completions(&Command::command(), shell),
        Command::Man { folder } => manual::pages(&Command::command(), &folder),
        Command::Keeper => run::keeper::main(),
    };
    outcome.unwrap_or_else(|error| {
        text::say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
