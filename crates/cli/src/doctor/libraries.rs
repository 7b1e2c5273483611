//! Finds ROCm's libraries on disk, without loading any.

use std::{
    collections::HashSet,
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// What each library is called, and how its files' names start.
pub const KINDS: [(&str, &[&str]); 5] = [
    ("HIP", &["libamdhip64"]),
    ("ROCr", &["libhsa-runtime64"]),
    ("RCCL", &["librccl"]),
    ("ROCTx", &["libroctx64", "librocprofiler-sdk-roctx"]),
    ("rocprofiler-sdk", &["librocprofiler-sdk"]),
];

const SYSTEM_FOLDERS: [&str; 4] = [
    "/opt/rocm/lib",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
];

/// The distinct files of one kind. Wheels add a hash to a name, as in `librccl-1a2b3c4d.so`.
pub fn of_kind<'a>(files: &'a [PathBuf], stems: &[&str]) -> Vec<&'a PathBuf> {
    let is_of_kind = |file: &&PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split_once(".so").map_or("", |(stem, _)| stem);
        let is_hash = |end: &str| end.len() >= 8 && end.chars().all(|c| c.is_ascii_hexdigit());
        let unhashed = stem.rsplit_once('-').filter(|(_, end)| is_hash(end));
        stems.contains(&unhashed.map_or(stem, |(stem, _)| stem))
    };
    let mut seen = HashSet::new();
    let is_new = |file: &&PathBuf| file.canonicalize().is_ok_and(|real| seen.insert(real));
    files.iter().filter(is_of_kind).filter(is_new).collect()
}

fn files_in(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let sorted = |folder: PathBuf| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.sort();
        files
    };
    folders.into_iter().flat_map(sorted).collect()
}

pub fn in_prefix(prefix: &Path) -> Vec<PathBuf> {
    files_in(["", "lib", "lib64", "lib/x86_64-linux-gnu"].map(|folder| prefix.join(folder)))
}

pub fn on_this_machine() -> Vec<PathBuf> {
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut files = files_in(env::split_paths(&search_path));
    for prefix in ["ROCM_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(env::var_os)
    {
        files.extend(in_prefix(prefix.as_ref()));
    }
    files.extend(files_in(SYSTEM_FOLDERS.map(PathBuf::from)));
    files
}

/// How a program's libraries get loaded. HIP may need its loader, and the folders of its `RPATH`.
pub struct Linkage {
    pub loader: PathBuf,
    pub files: Vec<PathBuf>,
}

/// What the loader would give the program, which is not run.
pub fn linked_by(program: &Path) -> Result<Linkage> {
    let loader = crate::program_file::loader(program).flatten();
    let loader = loader.context("it is no ELF program; for a script, name its interpreter")?;
    let listing = output_of(
        Command::new(&loader)
            .arg("--list")
            .arg(program.canonicalize()?),
    )?;
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
    let files = listing.lines().filter_map(path).collect();
    Ok(Linkage { loader, files })
}

/// Those that the packages of a Python environment bring along, and those of its prefix.
pub fn of_python(python: &Path) -> Result<Vec<PathBuf>> {
    const FOLDERS: &str = "import sys; print(sys.prefix, *sys.path, sep='\\n')";
    let folders = output_of(Command::new(python).args(["-c", FOLDERS]))?;
    let mut folders = folders.lines().map(PathBuf::from);
    let prefix = folders
        .next()
        .context("it does not answer as Python does")?;
    let packages = files_in(folders);
    let private = packages
        .into_iter()
        .map(|package| match package.extension() {
            Some(end) if end == "libs" => package,
            _ => package.join("lib"),
        });
    Ok(files_in(private.chain([prefix.join("lib")])))
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
