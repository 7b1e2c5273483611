//! Starts a program on the simulated driver. This is a crate of its own so that the driver's libc
//! hooks are not active in it.

mod arch;
mod machine;
mod tree;

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, io};

use clap::{Parser, value_parser};

use arch::Arch;
use machine::Machine;

const LIBRARY: &str = "librocsys_simgpu.so";

/// Runs a program on simulated AMD GPUs, under the real ROCm libraries
#[derive(Parser)]
#[command(name = "rocsys-simgpu", version)]
struct Options {
    /// CPU nodes, among which this machine's CPUs and the GPUs are divided
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=8))]
    cpus: u64,
    /// GPUs
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u64).range(0..=8))]
    gpus: u64,
    /// The GPUs' architecture
    #[arg(long, default_value = "gfx90a", ignore_case = true)]
    arch: Arch,
    /// How long a kernel lasts, in nanoseconds
    #[arg(long, value_name = "N", default_value_t = 5000)]
    kernel_ns: u64,
    /// Append a line of JSON to this file for each kernel, copy and fill
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The folder for the machine's sysfs files. If it has them already, they describe the machine
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    let Err(message) = run(Options::parse());
    eprintln!("rocsys-simgpu: {message}");
    ExitCode::FAILURE
}

fn run(options: Options) -> Result<Infallible, String> {
    let mut command = Command::new(&options.command[0]);
    command
        .args(&options.command[1..])
        .env("LD_PRELOAD", preload_list()?);

    let cpuinfo = Path::new("/proc/cpuinfo");
    let processors =
        machine::processors(&fs::read_to_string(cpuinfo).map_err(cannot("read", cpuinfo))?);
    let machine = Machine::new(
        &processors,
        options.cpus,
        options.gpus,
        options.arch.model(),
    );
    let root = tree::create(&options.root, &machine).map_err(cannot("write to", &options.root))?;
    command
        .env("ROCSYS_SIMGPU_ROOT", root)
        .env("ROCSYS_SIMGPU_KERNEL_NS", options.kernel_ns.to_string());

    match &options.log {
        Some(log) => command.env(
            "ROCSYS_SIMGPU_LOG",
            create_log(log).map_err(cannot("write to", log))?,
        ),
        None => command.env_remove("ROCSYS_SIMGPU_LOG"),
    };
    Err(cannot("run", Path::new(&options.command[0]))(
        command.exec(),
    ))
}

fn cannot(action: &str, path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot {action} {}: {error}", path.display())
}

/// Returns a path that still holds when the program changes its directory.
fn create_log(log: &Path) -> io::Result<PathBuf> {
    File::options().create(true).append(true).open(log)?;
    path::absolute(log)
}

fn preload_list() -> Result<OsString, String> {
    let launcher = env::current_exe().map_err(cannot("find", Path::new("the launcher")))?;
    let library = launcher.with_file_name(LIBRARY);
    fs::metadata(&library).map_err(cannot("find", &library))?;
    if library.to_string_lossy().contains([' ', ':']) {
        return Err(format!(
            "LD_PRELOAD cannot name {}: it has a space or a colon",
            library.display()
        ));
    }
    let mut list = env::var_os("LD_PRELOAD").unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(library);
    Ok(list)
}
