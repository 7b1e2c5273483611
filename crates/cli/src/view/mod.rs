//! `view`: hands traces to the Perfetto UI, which runs in the browser and uploads nothing.

mod link;
mod server;

use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use rocsys_settings::ProcessFacts;
use tracer::command::recovery;

use crate::{signals, text, traces};
use link::{UI_PORT, Ui};
use server::{Offer, Server};

/// A full piece deflates to about this, and the UI loads little more.
const MOST_BYTES_TOGETHER: u64 = 128_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// Trace files, or folders of them
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Show the traces of one host on one timeline; those of several hosts need `merge`
    #[arg(long)]
    together: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Viewing")]
pub struct Options {
    /// The address of the Perfetto UI
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev")]
    ui: Ui,
    /// Print the link, and open no browser
    #[arg(long)]
    no_browser: bool,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let files = traces::files(&args.traces)?;
    Viewer::open(&files, args.together, &args.options)?.serve();
    Ok(ExitCode::SUCCESS)
}

/// Whether the UI can take these traces as one.
pub fn fit_together(firsts: &[PathBuf]) -> bool {
    check_together(&with_later_pieces(firsts)).is_ok()
}

fn check_together(files: &[PathBuf]) -> Result<()> {
    let (mut sequences, mut bytes) = (Vec::new(), 0);
    for file in files {
        let name = text::typed(file);
        let sequence = recovery::sequence_of(file)?;
        let sequence = sequence.with_context(|| format!("the tracer did not write {name}"))?;
        ensure!(
            !sequences.contains(&sequence),
            "{name} is a piece or a copy of another"
        );
        sequences.push(sequence);
        bytes += file.metadata()?.len();
    }
    let size = text::size(bytes);
    ensure!(
        bytes <= MOST_BYTES_TOGETHER,
        "{size} is more than the UI can load"
    );
    Ok(())
}

/// Each file once, and each trace's pieces in their order.
fn with_later_pieces(files: &[PathBuf]) -> Vec<PathBuf> {
    let (firsts, later): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|file| traces::first_piece(file) == **file);
    let pieces = firsts.into_iter().flat_map(|first| traces::pieces(first));
    let mut all: Vec<_> = pieces.chain(later.into_iter().cloned()).collect();
    let mut seen = std::collections::HashSet::new();
    all.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    all
}

pub struct Viewer(Server);

impl Viewer {
    /// Prints a link for each file, or one for all, and opens the first in a browser.
    pub fn open(files: &[PathBuf], together: bool, options: &Options) -> Result<Self> {
        let (empty, files): (Vec<_>, Vec<_>) = with_later_pieces(files)
            .into_iter()
            .partition(|file| traces::is_empty(file));
        for file in empty {
            text::say(format_args!("{} is empty", text::typed(&file)));
        }
        ensure!(!files.is_empty(), "there is nothing to view");
        let offers = if together && files.len() > 1 {
            check_together(&files).context("these traces cannot be shown together")?;
            vec![Offer::new(files)?]
        } else {
            let alone = files.into_iter().map(|file| Offer::new(vec![file]));
            alone.collect::<Result<_>>()?
        };

        let is_remote = variable("SSH_CONNECTION").is_some();
        let server = Server::bind(offers, options.ui.origin(), is_remote)?;
        let mut lines = vec!["serving on this host's loopback until Ctrl-C".to_owned()];
        if is_remote {
            lines.push(format!(
                "first, where your browser is: {}",
                tunnel(server.port())
            ));
        }
        let mut links = Vec::new();
        for (path, offer) in server.offers() {
            let link = options.ui.link(&path);
            lines.push(format!("{}:\n    {link}", offer.title()));
            links.push(link);
        }
        text::say(lines.join("\n  "));
        if !is_remote && !options.no_browser {
            open_browser(&links[0]);
        }
        Ok(Self(server))
    }

    pub fn serve(self) {
        self.0.serve();
    }
}

fn tunnel(port: u16) -> String {
    let user = env::var("USER").map_or(String::new(), |user| format!("{user}@"));
    let host = ProcessFacts::current().hostname;
    format!("ssh -N -L {UI_PORT}:127.0.0.1:{port} {user}{host}")
}

/// Without a display, `xdg-open` would start a text browser, which cannot run the UI.
fn open_browser(link: &str) {
    let desktop = variable("DISPLAY").or(variable("WAYLAND_DISPLAY"));
    let Some(browser) = variable("BROWSER").or(desktop.map(|_| "xdg-open".into())) else {
        return;
    };
    let mut command = Command::new(&browser);
    // In a group of its own, it outlives the Ctrl-C that ends the serving.
    command.arg(link).process_group(0);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let restore = || {
        signals::restore();
        Ok(())
    };
    // SAFETY: `restore` makes system calls only.
    if let Err(cause) = unsafe { command.pre_exec(restore) }.spawn() {
        text::say(format_args!("cannot start {}: {cause}", browser.display()));
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
