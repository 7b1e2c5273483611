//! `doctor`: what the tracer would find here, and what it could not record. No GPU is started.

pub mod counters;
mod libraries;
mod mpi;
pub mod probe;
mod route;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use rocsys_platform::{Agent, AgentKind, telemetry::Gauges};
use rocsys_settings::Settings;

use crate::{library, program_file, text};

#[derive(clap::Args)]
pub struct Args {
    /// Look for the ROCm libraries of this program, Python, or folder of an environment
    #[arg(value_name = "PROGRAM")]
    subject: Option<PathBuf>,
    /// List the hardware counters of each kind of GPU
    #[arg(long)]
    counters: bool,
}

#[derive(Default)]
struct Report {
    text: String,
    /// Of the program that is examined, if it links HIP.
    linkage: Option<libraries::Linkage>,
    unavailable: Vec<String>,
    /// Whether something stands in the way of tracing HIP's work on a GPU.
    is_blocked: bool,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let mut report = Report::default();
    let files = match &args.subject {
        Some(subject) => (report.libraries_of(subject))
            .with_context(|| format!("cannot examine {}", subject.display()))?,
        None => libraries::on_this_machine(),
    };
    let agents = report.agents();
    report.rocm(&files);
    report.telemetry(&agents);
    report.mpi(&files);
    report.counters(&files, args.counters);
    report.tracer();
    report.section("Unavailable", report.unavailable.clone());
    io::stdout().write_all(report.text.trim_start().as_bytes())?;
    Ok(u8::from(report.is_blocked).into())
}

impl Report {
    fn section(&mut self, title: &str, lines: Vec<String>) {
        let lines = if lines.is_empty() {
            "none".into()
        } else {
            lines.join("\n  ")
        };
        self.text += &format!("\n{title}\n  {lines}\n");
    }

    fn block(&mut self, cause: String) {
        self.unavailable.push(cause);
        self.is_blocked = true;
    }

    fn libraries_of(&mut self, subject: &Path) -> Result<Vec<PathBuf>> {
        if subject.is_dir() {
            let python = subject.join("bin/python3");
            return match python.exists() {
                true => libraries::of_python(&python),
                false => Ok(libraries::in_prefix(subject)),
            };
        }
        let file = program_file::locate(subject.as_os_str());
        let file = file
            .or_else(|| Some(subject.into()))
            .filter(|file| file.is_file());
        let file = file.context("there is no such program")?;
        if let Some(obstacle) = program_file::obstacle(&file) {
            self.block(format!("Tracing: {} {obstacle}", subject.display()));
            return Ok(Vec::new());
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let own = match name.starts_with("python") {
            true => libraries::of_python(&file)?,
            false => self
                .linkage
                .insert(libraries::linked_by(&file)?)
                .files
                .clone(),
        };
        if !libraries::of_kind(&own, libraries::KINDS[0].1).is_empty() {
            return Ok(own);
        }
        // With no HIP of its own, it would find the machine's with `dlopen`.
        self.linkage = None;
        Ok([own, libraries::on_this_machine()].concat())
    }

    fn agents(&mut self) -> Vec<Agent> {
        let found = rocsys_platform::agents();
        let agents = found
            .as_ref()
            .cloned()
            .unwrap_or_else(|_| rocsys_platform::cpu_agents());
        let mut gpus = agents.iter().filter_map(Agent::gpu);
        if let Err(cause) = found.and_then(|_| rocsys_platform::check_kfd_access()) {
            self.block(format!("GPU work: {cause}"));
        } else if gpus.all(|gpu| gpu.hip_ordinal.is_none()) {
            self.block("GPU work: a *_VISIBLE_DEVICES variable hides every GPU from HIP".into());
        }
        self.section("Agents", agents.iter().map(describe).collect());
        agents
    }

    fn rocm(&mut self, files: &[PathBuf]) {
        let (mut lines, mut route) = (Vec::new(), None);
        for (kind, stems) in libraries::KINDS {
            let found = libraries::of_kind(files, stems);
            if found.is_empty() {
                lines.push(format!("{kind:<16} not found"));
            }
            for file in found {
                let mut line = format!("{kind:<16} {}", file.display());
                if kind == "HIP" {
                    let release = probe::ask(file, self.linkage.as_ref());
                    line += &match &release {
                        Ok(release) => format!(" (release {release}, layout known)"),
                        Err(cause) => format!(" ({cause})"),
                    };
                    route.get_or_insert((file.as_path(), release));
                }
                lines.push(line);
            }
        }
        self.section("ROCm libraries", lines);
        self.route(files, route);
    }

    fn telemetry(&mut self, agents: &[Agent]) {
        let gauges = Gauges::open(agents);
        let mut lines = Vec::new();
        for agent in agents.iter().map(Some).chain([None]) {
            let number = agent.map(|agent| agent.number);
            let own = gauges.list().iter().filter(|gauge| gauge.agent == number);
            let names: Vec<_> = own.map(|gauge| &*gauge.name).collect();
            let owner = agent.map_or("Process".into(), label);
            if !names.is_empty() {
                lines.push(format!("{owner:<8} {}", names.join(", ")));
            } else if agent
                .and_then(Agent::gpu)
                .is_some_and(|gpu| gpu.hip_ordinal.is_some())
            {
                let cause = "none of its files under /sys/class/drm can be read";
                self.unavailable
                    .push(format!("Telemetry of {owner}: {cause}"));
            }
        }
        self.section("Telemetry", lines);
    }

    /// The program's own MPI comes first among the files.
    fn mpi(&mut self, files: &[PathBuf]) {
        let Some(&file) = libraries::of_kind(files, mpi::STEMS).first() else {
            return;
        };
        let title = format!("MPI performance variables of {}", file.display());
        match probe::ask(file, self.linkage.as_ref()) {
            Ok(list) => self.section(&title, list.lines().map(String::from).collect()),
            Err(cause) => self.unavailable.push(format!("{title}: {cause}")),
        }
    }

    fn tracer(&mut self) {
        let mut lines = vec![format!("Version          {}", env!("CARGO_PKG_VERSION"))];
        match library::path() {
            Ok(path) => lines.push(format!("Library          {}", path.display())),
            Err(cause) => self.block(format!("Tracing: {cause}")),
        }
        let settings = Settings::load(&[]).unwrap_or_else(|cause| {
            self.block(format!("Tracing: {cause}"));
            Settings::default()
        });
        lines.push(format!("Sources          {}", settings.sources));
        let folder = settings.recovery_dir.display();
        match free_bytes(&settings.recovery_dir).map(text::size) {
            Ok(free) => lines.push(format!("Recovery folder  {folder} ({free} free)")),
            Err(cause) => self
                .unavailable
                .push(format!("Recovery in {folder}: {cause}")),
        }
        self.section("Tracer", lines);
    }
}

/// The tracer makes the folder if it is missing.
fn free_bytes(folder: &Path) -> io::Result<u64> {
    let existing = folder
        .ancestors()
        .find(|one| one.exists())
        .unwrap_or(folder);
    tempfile::tempfile_in(existing)?;
    let room = rustix::fs::statvfs(existing)?;
    Ok(room.f_bavail.saturating_mul(room.f_frsize))
}

fn label(agent: &Agent) -> String {
    format!("{} {}", agent.gpu().map_or("CPU", |_| "GPU"), agent.number)
}

fn describe(agent: &Agent) -> String {
    let or_hidden = |number: Option<u32>| number.map_or("hidden".into(), |n| n.to_string());
    let details = match &agent.kind {
        AgentKind::Cpu(cpu) => text::count(cpu.cores.len(), "hardware thread"),
        AgentKind::Gpu(gpu) => format!(
            "HSA {}, HIP {}, {}, {}, renderD{}, {}, near CPU {}",
            or_hidden(gpu.hsa_index),
            or_hidden(gpu.hip_ordinal),
            gpu.arch,
            gpu.pci,
            gpu.render_minor,
            gpu.uuid,
            gpu.near_cpu
        ),
    };
    let (label, node, rocr_node) = (label(agent), agent.node_id, agent.driver_node);
    format!("{label:<8} KFD node {node}, ROCr node {rocr_node}, {details}")
}
