//! Who this process is: the facts that name its trace file and head its trace.

use std::ffi::CStr;
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessFacts {
    /// The program's base name; for Python, the script's or the module's.
    pub tag: String,
    pub argv: Vec<String>,
    pub hostname: String,
    pub pid: u32,
    pub cwd: PathBuf,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    /// The batch system's job id.
    pub job: Option<String>,
    /// When these facts were read.
    pub started: SystemTime,
}

/// Each launcher's variables for the rank and the number of ranks. Launchers run inside those
/// further down (torchrun inside srun), and the innermost one is right.
pub(crate) const LAUNCHERS: &[(&str, Option<&str>)] = &[
    ("RANK", Some("WORLD_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("PMIX_RANK", None),
    ("PALS_RANKID", None),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    ("SLURM_PROCID", Some("SLURM_NTASKS")),
];

const JOB_VARIABLES: &[&str] = &["SLURM_JOB_ID", "FLUX_JOB_ID", "PBS_JOBID", "LSB_JOBID"];

impl ProcessFacts {
    pub fn current() -> Self {
        let argv = argv();
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (rank, ranks) = rank_and_ranks(variable).unzip();
        Self {
            tag: tag(&argv).into(),
            argv,
            hostname: hostname(),
            pid: std::process::id(),
            cwd: std::env::current_dir().unwrap_or_else(|_| ".".into()),
            rank,
            ranks: ranks.flatten(),
            job: JOB_VARIABLES.iter().find_map(|name| variable(name)),
            started: SystemTime::now(),
        }
    }
}

/// The standard library's arguments leave out `ld.so` and its options where it started us, but are
/// not there yet while the program's libraries run their constructors.
fn argv() -> Vec<String> {
    if std::env::args_os().len() > 0 {
        return std::env::args_os()
            .map(|argument| argument.to_string_lossy().into())
            .collect();
    }
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&line)
        .split_terminator('\0')
        .map(Into::into)
        .collect()
}

fn rank_and_ranks(variable: impl Fn(&str) -> Option<String>) -> Option<(u32, Option<u32>)> {
    let number = |name| variable(name)?.trim().parse::<u32>().ok();
    let (rank, size_name) = (LAUNCHERS.iter()).find_map(|(r, size)| Some((number(r)?, size)))?;
    let ranks = match size_name {
        Some(name) => number(name),
        // PMIx states no size, but the launcher that gave the same rank through it may.
        None => (LAUNCHERS.iter())
            .filter(|(name, _)| number(name) == Some(rank))
            .find_map(|(_, size)| number((*size)?)),
    };
    Some((rank, ranks.filter(|ranks| rank < *ranks)))
}

fn hostname() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is longer than the length passed, so it also keeps a final NUL.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn base_name(path: &str) -> Option<&str> {
    path.rsplit('/').find(|part| !part.is_empty())
}

fn tag(argv: &[String]) -> &str {
    // A login shell's name starts with a dash, and a file named so would be taken for an option.
    let program = argv.first().and_then(|path| base_name(path));
    let program = program.unwrap_or("program").trim_start_matches('-');
    let is_python = (program.strip_prefix("python"))
        .is_some_and(|version| version.chars().next().is_none_or(|c| c.is_ascii_digit()));
    let script = is_python.then(|| python_script(&argv[1..]));
    script.flatten().unwrap_or(program)
}

/// The script or module that Python runs; `None` for `-c` and standard input.
fn python_script(arguments: &[String]) -> Option<&str> {
    let mut arguments = arguments.iter().map(String::as_str);
    loop {
        let argument = arguments.next().filter(|argument| *argument != "-")?;
        let Some(letters) = argument.strip_prefix('-') else {
            return base_name(argument).map(|name| name.strip_suffix(".py").unwrap_or(name));
        };
        if letters == "-check-hash-based-pycs" {
            arguments.next();
        } else if let Some(at) = letters.find(['c', 'm', 'W', 'X']) {
            let value = match &letters[at + 1..] {
                "" => arguments.next()?,
                attached => attached,
            };
            match &letters[at..=at] {
                "c" => return None,
                "m" => return Some(value),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_names_what_the_user_ran() {
        for (command, expected) in [
            ("./build/app --size 3", "app"),
            ("-bash", "bash"),
            ("/venv/bin/python3.12 -u jobs/train.py --lr 1", "train"),
            ("python -X importtime -Wignore train.py", "train"),
            ("python --check-hash-based-pycs never train.py", "train"),
            ("python3 /venv/bin/vllm serve", "vllm"),
            (
                "python -um torch.distributed.run a.py",
                "torch.distributed.run",
            ),
            ("python -mpytest", "pytest"),
            ("python3 -c pass a.py", "python3"),
            ("python3 - a.py", "python3"),
            ("python3", "python3"),
            ("pythonic a.py", "pythonic"),
            ("", "program"),
        ] {
            let argv: Vec<_> = command.split_whitespace().map(String::from).collect();
            assert_eq!(tag(&argv), expected, "{command}");
        }
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        for (environment, expected) in [
            ("", None),
            ("MPI_LOCALRANKID=3", None),
            (
                "SLURM_PROCID=1 SLURM_NTASKS=2 RANK=11 WORLD_SIZE=16",
                Some((11, Some(16))),
            ),
            ("SLURM_PROCID=0 SLURM_NTASKS=2 RANK=0", Some((0, None))),
            ("RANK=captain PMI_RANK=2 PMI_SIZE=4", Some((2, Some(4)))),
            (
                "PMIX_RANK=5 SLURM_PROCID=5 SLURM_NTASKS=8",
                Some((5, Some(8))),
            ),
            ("PMIX_RANK=5 SLURM_PROCID=0 SLURM_NTASKS=8", Some((5, None))),
            ("RANK=4 WORLD_SIZE=4", Some((4, None))),
        ] {
            let variable = |name: &str| {
                let mut pairs = environment
                    .split(' ')
                    .filter_map(|pair| pair.split_once('='));
                Some(pairs.find(|(key, _)| *key == name)?.1.to_string())
            };
            assert_eq!(rank_and_ranks(variable), expected, "{environment}");
        }
    }
}
