//! Asks a HIP library for its release, in a process of its own: loading one runs its code.

use std::{
    env,
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Result, bail};
use tracer::command::LoadedHip;

use super::libraries::Linkage;

pub const SUBCOMMAND: &str = "probe-hip";
/// Sets the answer apart from what the library prints.
const MARK: &str = "probe: ";

/// The release, or why this HIP would not be traced.
pub fn release(hip: &Path, linkage: Option<&Linkage>) -> Result<String> {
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
        .arg(hip)
        .stdin(Stdio::null())
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    match printed.rsplit_once(MARK) {
        Some((_, release)) if output.status.success() => Ok(release.trim().into()),
        Some((_, cause)) => bail!("it {}", cause.trim()),
        None => bail!("loading it ended the process ({})", output.status),
    }
}

pub fn main(hip: &Path) -> Result<ExitCode> {
    let path = CString::new(hip.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string, and a failed `dlopen` leaves a message.
    let failure = unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        handle.is_null().then(|| CStr::from_ptr(libc::dlerror()))
    };
    let answer = match failure {
        Some(cause) => Err(format!("cannot be loaded: {}", cause.to_string_lossy())),
        None => LoadedHip::release().map(String::from),
    };
    let (Ok(text) | Err(text)) = &answer;
    println!("{MARK}{text}");
    // SAFETY: it ends the process, without the destructors of a HIP that never started.
    unsafe { libc::_exit(answer.is_err().into()) }
}
