//! Asks HIP for its release, or MPI for its variables, in a process of its own: loading a library
//! runs its code.

use std::{
    env,
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{Command, ExitCode, Stdio},
    ptr::NonNull,
};

use anyhow::{Result, bail};
use tracer::command::LoadedHip;

use super::{
    libraries::{self, Linkage},
    mpi,
};

pub const SUBCOMMAND: &str = "probe-hip";
/// Sets the answer apart from what the library prints.
const MARK: &str = "probe: ";

/// Set when the question is for the SDK beside a HIP.
const FOR_SDK: &str = "ROCSYS_PROBE_SDK";

/// The library's answer, or why it has none.
pub fn ask(library: &Path, linkage: Option<&Linkage>) -> Result<String> {
    ask_with(&[], library, linkage)
}

/// The version of the rocprofiler-sdk that goes with a HIP.
pub fn ask_for_sdk(hip: &Path, linkage: Option<&Linkage>) -> Result<String> {
    ask_with(&[(FOR_SDK, "1")], hip, linkage)
}

fn ask_with(
    variables: &[(&str, &str)],
    library: &Path,
    linkage: Option<&Linkage>,
) -> Result<String> {
    let mut probe = Command::new(env::current_exe()?);
    if let Some(Linkage { loader, files }) = linkage {
        let folders = env::join_paths(files.iter().filter_map(|file| file.parent()))?;
        probe = Command::new(loader);
        probe
            .arg("--library-path")
            .arg(folders)
            .arg(env::current_exe()?);
    }
    let output = probe
        .arg(SUBCOMMAND)
        .arg(library)
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    match printed.rsplit_once(MARK) {
        Some((_, answer)) if output.status.success() => Ok(answer.trim().into()),
        Some((_, cause)) => bail!("it {}", cause.trim()),
        None => bail!("loading it ended the process ({})", output.status),
    }
}

pub fn main(library: &Path) -> Result<ExitCode> {
    let path = CString::new(library.as_os_str().as_bytes())?;
    let is_mpi = !libraries::of_kind(&[library.into()], mpi::STEMS).is_empty();
    // MPI's plugins look for its symbols among the global ones.
    let scope = if is_mpi {
        libc::RTLD_GLOBAL
    } else {
        libc::RTLD_LOCAL
    };
    // SAFETY: the path is a C string, and a failed `dlopen` leaves a message.
    let loaded = unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | scope);
        NonNull::new(handle).ok_or_else(|| CStr::from_ptr(libc::dlerror()))
    };
    let answer = match loaded {
        Err(cause) => Err(format!("cannot be loaded: {}", cause.to_string_lossy())),
        Ok(handle) if is_mpi => mpi::list(handle),
        Ok(_) if env::var_os(FOR_SDK).is_some() => {
            LoadedHip::sdk_version().map_err(|cause| format!("has no SDK: {cause}"))
        }
        Ok(_) => LoadedHip::release().map(String::from),
    };
    let (Ok(text) | Err(text)) = &answer;
    println!("{MARK}{text}");
    // SAFETY: it ends the process, without the destructors of a library that never started.
    unsafe { libc::_exit(answer.is_err().into()) }
}
