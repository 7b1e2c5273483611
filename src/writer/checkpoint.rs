//! Points from which a trace can be continued, saved beside the rings.
//!
//! A checkpoint holds the timeline's state, the file's length and each ring's position, all as of
//! the end of one pass. Rings are freed only up to a saved checkpoint. So cutting the file back to
//! it and reading on from its positions yields every record exactly once.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{
    output::Bookmark,
    timeline::{Catalog, State},
};

const MAGIC: [u8; 8] = *b"rocsysrc";
/// Covers these files, the rings and their records.
const FORMAT_VERSION: u32 = 1;

pub struct Checkpoint {
    pub catalog: Catalog,
    pub state: State,
    pub bookmark: Bookmark,
    /// By ring. Rings made later start at 0.
    pub positions: Vec<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is damaged")]
    Damaged,
    #[error("it has format {0}, which takes a newer rocsys-perfetto")]
    Newer(u32),
}

impl Checkpoint {
    pub fn load(folder: &Path) -> Result<Self, Unreadable> {
        let (catalog_number, bookmark, positions, state) =
            Slots::new(folder, "state").load(None)?;
        let catalog = Slots::new(folder, "catalog").load(Some(catalog_number))?;
        Ok(Self {
            catalog,
            state,
            bookmark,
            positions,
        })
    }
}

pub struct Saver {
    state: Slots,
    catalog: Slots,
    catalog_revision: Option<u64>,
}

impl Saver {
    pub fn new(folder: &Path) -> Self {
        Self {
            state: Slots::new(folder, "state"),
            catalog: Slots::new(folder, "catalog"),
            catalog_revision: None,
        }
    }

    pub fn save(
        &mut self,
        (catalog, state): (&Catalog, &State),
        bookmark: &Bookmark,
        positions: &[u64],
    ) -> io::Result<()> {
        if self.catalog_revision != Some(catalog.revision) {
            self.catalog.store(catalog)?;
            self.catalog_revision = Some(catalog.revision);
        }
        self.state
            .store(&(self.catalog.number, bookmark, positions, state))
    }

    /// Descriptors are good only on the thread that opened them.
    pub fn close_files(&mut self) {
        self.state.files = Default::default();
        self.catalog.files = Default::default();
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: u32,
    /// CRC-32 of the MessagePack that follows.
    checksum: u32,
    number: u64,
    length: u64,
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Two files written in turn, so that one is whole whenever the process dies.
struct Slots {
    paths: [PathBuf; 2],
    files: [Option<File>; 2],
    /// Of the last value stored.
    number: u64,
    buffer: Vec<u8>,
}

impl Slots {
    fn new(folder: &Path, name: &str) -> Self {
        Self {
            paths: [0, 1].map(|slot| folder.join(format!("{name}-{slot}"))),
            files: Default::default(),
            number: 0,
            buffer: Vec::new(),
        }
    }

    fn store(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.number += 1;
        self.buffer.resize(size_of::<Header>(), 0);
        rmp_serde::encode::write(&mut self.buffer, value).map_err(io::Error::other)?;
        let (header, payload) = self.buffer.split_at_mut(size_of::<Header>());
        let fields = Header {
            magic: MAGIC,
            version: FORMAT_VERSION,
            checksum: checksum(payload),
            number: self.number,
            length: payload.len() as u64,
        };
        header.copy_from_slice(fields.as_bytes());

        crate::os::check_file_size(self.buffer.len())?;
        let slot = self.number as usize % 2;
        let file = match &mut self.files[slot] {
            Some(file) => file,
            closed => {
                let mut options = File::options();
                options.write(true).create(true).truncate(false).mode(0o600);
                closed.insert(options.open(&self.paths[slot])?)
            }
        };
        file.write_all_at(&self.buffer, 0)
    }

    /// The value with that number, or else the latest whole one.
    fn load<T: DeserializeOwned>(&self, number: Option<u64>) -> Result<T, Unreadable> {
        let contents = self
            .paths
            .each_ref()
            .map(|path| fs::read(path).unwrap_or_default());
        let whole = contents.iter().filter_map(|bytes| {
            let (header, rest) = Header::read_from_prefix(bytes).ok()?;
            let payload = rest.get(..header.length as usize)?;
            let is_whole = header.magic == MAGIC && header.checksum == checksum(payload);
            (is_whole && number.is_none_or(|number| number == header.number))
                .then_some((header, payload))
        });
        let (header, payload) = whole
            .max_by_key(|(header, _)| header.number)
            .ok_or(Unreadable::Damaged)?;
        if header.version > FORMAT_VERSION {
            return Err(Unreadable::Newer(header.version));
        }
        rmp_serde::from_slice(payload).map_err(|_| Unreadable::Damaged)
    }
}
