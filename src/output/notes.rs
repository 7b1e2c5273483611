//! What traced processes tell `rocsys-perfetto run`: a small file each, in a folder that it made.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    process,
};

use rustix::time::ClockId;
use serde::{Deserialize, Serialize};

use crate::os::{self, clock, notice::FileId};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// A process records. Its `sequence` names its recovery data.
    Started { sequence: u32 },
    /// The first piece of its trace.
    Created { path: OsString },
    /// Why a process records nothing, and the device and inode of the stderr that it said so on.
    Refused { cause: String, told: Option<FileId> },
}

impl Note {
    /// False if `run` is not there to read it, as on another host.
    pub(crate) fn leave(&self, folder: Option<&Path>) -> bool {
        let write = |folder: &Path| {
            let name = format!("{}-{}", clock::now_ns(ClockId::Realtime), process::id());
            let bytes = rmp_serde::to_vec(self).map_err(io::Error::other)?;
            os::check_file_size(bytes.len())?;
            File::create_new(folder.join(name))?.write_all(&bytes)
        };
        folder.is_some_and(|folder| write(folder).is_ok())
    }

    /// All whole notes in a folder, oldest first.
    pub fn collect(folder: &Path) -> io::Result<Vec<Self>> {
        let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        let parse = |path| rmp_serde::from_slice(&fs::read(path).ok()?).ok();
        Ok(paths.iter().filter_map(parse).collect())
    }
}
