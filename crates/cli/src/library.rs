//! `library`: the tracer's shared library, which the command carries because `cargo install`
//! installs nothing but executables.

use std::{
    arch::global_asm,
    env,
    fs::{self, DirBuilder, Permissions},
    hash::{DefaultHasher, Hasher},
    io::{self, Write},
    iter,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::ExitCode,
    slice,
};

use anyhow::{Result, bail, ensure};
use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    process::geteuid,
};

/// As Cargo leaves the library, and as the runtime packages install it.
const FILE_NAMES: [&str; 2] = ["librocsys_perfetto.so", "librocsys_perfetto.so.0"];

// Unlike `include_bytes!`, this needs no file under `cargo check`, which builds no library.
global_asm!(
    ".pushsection .rodata.carried_library, \"a\"",
    ".globl carried_library, carried_library_length",
    ".hidden carried_library, carried_library_length",
    ".balign 8",
    "carried_library_length: .quad .Lcarried_library_end - carried_library",
    concat!("carried_library: .incbin \"", env!("CARRIED_LIBRARY"), "\""),
    ".Lcarried_library_end:",
    ".popsection",
);

fn carried() -> &'static [u8] {
    unsafe extern "C" {
        static carried_library: u8;
        static carried_library_length: usize;
    }
    // SAFETY: the assembly above defines that many constant bytes there.
    unsafe { slice::from_raw_parts(&raw const carried_library, carried_library_length) }
}

pub fn main() -> Result<ExitCode> {
    io::stdout().write_all(&[path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// A file that holds this command's own build of the library, and that `LD_PRELOAD` can name.
pub fn path() -> Result<PathBuf> {
    if let Some(installed) = installed() {
        return Ok(installed);
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(carried());
    let name = format!("librocsys_perfetto-{:016x}.so", hasher.finish());
    let mut failures = String::new();
    for cache in caches() {
        let file = cache.join(&name);
        match unpack(&cache, &file) {
            Ok(()) => return Ok(file),
            Err(cause) => failures += &format!("; {}: {cause}", cache.display()),
        }
    }
    bail!("no folder can hold the tracer's library, so set XDG_CACHE_HOME to one{failures}")
}

fn installed() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    let beside = executable.parent()?;
    let in_prefix = beside.parent().into_iter().flat_map(library_folders);
    let folders = iter::once(beside.into()).chain(in_prefix);
    let mut files = folders.flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
    files.find(|file| is_carried(file) && check_name(file).and(check_mount(file)).is_ok())
}

/// Each system has its own: `lib`, `lib64`, `lib/x86_64-linux-gnu` and more.
fn library_folders(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    entries(prefix, |name| name.starts_with("lib")).flat_map(|folder| {
        let by_architecture = entries(&folder, |name| name.starts_with(env::consts::ARCH));
        iter::once(folder).chain(by_architecture)
    })
}

fn entries(folder: &Path, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().to_str().is_some_and(is_wanted))
        .map(|entry| entry.path())
}

/// The home folder comes first because a cluster's other hosts see it too.
fn caches() -> impl Iterator<Item = PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let home = env::home_dir().map(|home| home.join(".cache"));
    let own = [chosen, home].into_iter().flatten();
    let own = own.map(|cache| cache.join("rocsys-perfetto/lib"));
    let common = [env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    let name = format!("rocsys-library-{}", geteuid().as_raw());
    own.chain(common.map(|folder| folder.join(&name)))
        .filter(|cache| cache.is_absolute())
}

fn is_carried(file: &Path) -> bool {
    let is_as_long = |file: fs::Metadata| file.len() == carried().len() as u64;
    file.metadata().is_ok_and(is_as_long) && fs::read(file).is_ok_and(|bytes| bytes == carried())
}

fn check_name(file: &Path) -> Result<()> {
    let mut bytes = file.as_os_str().as_bytes().iter();
    let is_plain = bytes.all(|byte| !b" :$".contains(byte));
    ensure!(is_plain, "LD_PRELOAD cannot hold a space, : or $");
    Ok(())
}

fn check_mount(path: &Path) -> Result<()> {
    let is_noexec = statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
    ensure!(!is_noexec, "it is mounted noexec");
    Ok(())
}

fn unpack(cache: &Path, file: &Path) -> Result<()> {
    check_name(file)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(cache)?;
    check_mount(cache)?;
    // Whoever can change the folder can have the program run their code.
    let folder = cache.symlink_metadata()?;
    let is_own = folder.uid() == geteuid().as_raw() && folder.mode() & 0o022 == 0;
    ensure!(is_own, "others can write to it");
    if is_carried(file) {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(cache)?;
    draft.write_all(carried())?;
    let written = draft.as_file();
    written.set_permissions(Permissions::from_mode(0o755))?;
    written.sync_all()?;
    // On NFS, replacing a good copy would pull it from under the ranks that have loaded it.
    if let Err(taken) = draft.persist_noclobber(file)
        && !is_carried(file)
    {
        taken.file.persist(file)?;
    }
    Ok(())
}
