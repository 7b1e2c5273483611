//! A program's file, and whether a library can be preloaded into it.

use std::{
    env,
    ffi::OsStr,
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Access, access, getxattr},
    process::{getgid, getuid},
};

/// Why the loader would not preload the tracer, to follow the program's name.
pub fn obstacle(file: &Path) -> Option<&'static str> {
    if gains_privileges(file) {
        return Some("is setuid, setgid or has capabilities, so the loader ignores LD_PRELOAD");
    }
    is_static(file)?.then_some("is linked statically, so no library can be preloaded into it")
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

/// Whether a 64-bit ELF file names no loader. `None` for any other file.
fn is_static(file: &Path) -> Option<bool> {
    let file = File::open(file).ok()?;
    let number = |offset: usize, bytes: usize| {
        let mut value = [0; 8];
        file.read_exact_at(&mut value[..bytes], offset as u64)
            .ok()?;
        Some(usize::from_le_bytes(value))
    };
    number(0, 5).filter(|magic| magic.to_le_bytes().starts_with(b"\x7fELF\x02"))?;
    let table = number(std::mem::offset_of!(libc::Elf64_Ehdr, e_phoff), 8)?;
    let segments = number(std::mem::offset_of!(libc::Elf64_Ehdr, e_phnum), 2)?;
    let kind = |index| number(table.checked_add(index * size_of::<libc::Elf64_Phdr>())?, 4);
    Some((0..segments).all(|index| kind(index) != Some(libc::PT_INTERP as usize)))
}
