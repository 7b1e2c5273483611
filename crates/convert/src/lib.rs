//! The `convert` command. Each format encodes batches on all cores and writes them in file order.

mod csv;
mod ctf;
mod fields;
mod json;
mod parquet;
mod text;

use anyhow::{Context, Result, ensure};
use rocsys_offline::output::{Staging, ensure_free};
use rocsys_offline::text::{self as words, say};
use rocsys_reader::{Outcome, Trace};
use rocsys_settings::ProcessFacts;
use std::path::{Path, PathBuf};

/// The name of the output, file or folder, while it is staged.
const STAGED: &str = "output";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each record
    Text,
    /// A folder with rocprofv3's files and columns
    Csv,
    /// Chrome trace events
    Json,
    /// A folder of Common Trace Format 1.8 traces
    Ctf,
    /// A folder of tables, partitioned by rank
    Parquet,
}

#[derive(clap::Args)]
pub struct Args {
    /// Trace files or folders
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Format,
    /// The file or folder to write; text and JSON go to stdout without it
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Under srun or mpirun, let each task convert its share of the files to Parquet
    #[arg(long)]
    distributed: bool,
}

type Sink<'a> = &'a (dyn Fn(&[u8]) -> Result<()> + Sync);

pub fn run(args: Args) -> Result<()> {
    ensure!(
        !args.distributed || args.to == Format::Parquet,
        "--distributed needs --to parquet"
    );
    let trace = Trace::open(&args.traces)?;
    let is_stream = matches!(args.to, Format::Text | Format::Json);
    let stream = |sink: Sink| {
        if args.to == Format::Text {
            text::write(&trace, sink)
        } else {
            json::write(&trace, sink)
        }
    };
    let Some(output) = &args.output else {
        ensure!(is_stream, "this format is a folder; name it with -o");
        return words::unless_pipe_closed(
            stream(&words::print).map(|outcome| say_unread(&outcome)),
        );
    };
    if args.distributed {
        return convert_share(&trace, output);
    }
    ensure_free(output, !is_stream)?;
    let staging = Staging::beside(output)?;
    if !is_stream {
        staging.add_folder(STAGED)?;
    }
    let outcome = match args.to {
        Format::Text | Format::Json => stream(&|bytes| staging.append(STAGED, &[], bytes))?,
        Format::Csv => csv::write(&trace, &staging)?,
        Format::Ctf => ctf::write(&trace, &staging)?,
        Format::Parquet => {
            let (outcome, parts) = parquet::write(&trace, &staging)?;
            parquet::publish(&parts, &outcome, 0, &staging, &staging.path(STAGED))?;
            outcome
        }
    };
    say_unread(&outcome);
    staging.publish(STAGED, output)?;
    say(format_args!("wrote {}", output.display()));
    Ok(())
}

/// Not the default, since a batch script has the variables of a task without being one.
fn convert_share(trace: &Trace, output: &Path) -> Result<()> {
    let facts = ProcessFacts::current();
    let (task, tasks) = facts.rank.zip(facts.ranks).context(
        "--distributed needs a launcher, such as srun or mpirun, that gives a rank and a size",
    )?;
    let staging = Staging::beside(output)?;
    let (outcome, parts) = parquet::write(&trace.share(task, tasks), &staging)?;
    say_unread(&outcome);
    parquet::publish(&parts, &outcome, task, &staging, output)
}

fn say_unread(outcome: &Outcome) {
    rocsys_offline::unread(outcome).into_iter().for_each(say);
}
