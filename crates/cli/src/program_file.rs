//! A program's file, and whether a library can be preloaded into it.

use std::{
    env,
    ffi::{CStr, OsStr},
    fs::File,
    mem::offset_of,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use libc::{Elf64_Ehdr, Elf64_Phdr};
use rustix::{
    fs::{Access, access, getxattr},
    process::{getgid, getuid},
};

/// Why the loader would not preload the tracer, to follow the program's name.
pub fn obstacle(file: &Path) -> Option<&'static str> {
    if gains_privileges(file) {
        return Some("is setuid, setgid or has capabilities, so the loader ignores LD_PRELOAD");
    }
    loader(file)?
        .is_none()
        .then_some("is linked statically, so no library can be preloaded into it")
}

/// The file that `execvp` runs.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

fn gains_privileges(file: &Path) -> bool {
    let changes_ids = file.metadata().is_ok_and(|file| {
        (file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw())
            || (file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw())
    });
    let has_capabilities = getxattr(file, "security.capability", &mut [0_u8; 32]).is_ok();
    changes_ids || (has_capabilities && !getuid().is_root())
}

/// The loader that a 64-bit ELF file names, if it names one. `None` for any other file.
pub fn loader(file: &Path) -> Option<Option<PathBuf>> {
    let file = File::open(file).ok()?;
    let number = |base: usize, field: usize, bytes: usize| {
        let mut value = [0; 8];
        let offset = base.checked_add(field)? as u64;
        file.read_exact_at(&mut value[..bytes], offset).ok()?;
        Some(usize::from_le_bytes(value))
    };
    number(0, 0, 5).filter(|magic| magic.to_le_bytes().starts_with(b"\x7fELF\x02"))?;
    let table = number(0, offset_of!(Elf64_Ehdr, e_phoff), 8)?;
    for index in 0..number(0, offset_of!(Elf64_Ehdr, e_phnum), 2)? {
        let segment = table.checked_add(index * size_of::<Elf64_Phdr>())?;
        if number(segment, offset_of!(Elf64_Phdr, p_type), 4)? == libc::PT_INTERP as usize {
            let start = number(segment, offset_of!(Elf64_Phdr, p_offset), 8)?;
            let mut name = [0; libc::PATH_MAX as usize];
            file.read_at(&mut name, start as u64).ok()?;
            let name = CStr::from_bytes_until_nul(&name).ok()?;
            return Some(Some(OsStr::from_bytes(name.to_bytes()).into()));
        }
    }
    Some(None)
}
