//! Finishes the trace of a process that died, from what it left in its folder.

use std::{
    fs::File,
    io,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
};

use super::{
    checkpoint::{Checkpoint, Unreadable},
    drain,
    folder::Folder,
};
use crate::{
    output::{self, Bookmark, Output},
    ring::RingFile,
    timeline::{Ending, Timeline, Totals},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its process is still running")]
    Running,
    #[error("its recovery data in {} cannot be used: {cause}", folder.display())]
    Unreadable { folder: PathBuf, cause: Unreadable },
    #[error("its recovery data cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Output(#[from] output::Error),
}

#[derive(Debug)]
pub struct Recovered {
    /// The first piece.
    pub path: PathBuf,
    pub totals: Totals,
}

/// The sequence id of one of our traces, which names its recovery data. `None` for another file.
pub fn sequence_of(trace: &Path) -> io::Result<Option<u32>> {
    output::sequence_of(File::open(trace)?)
}

/// Removes this user's recovery data whose processes died more than a week ago.
pub fn remove_expired(recovery_dir: &Path) {
    Folder::remove_expired(recovery_dir);
}

/// Completes a trace and removes its recovery data. `None` if there is none, as after a clean end.
///
/// `moved_to` is the trace's first piece, if it may no longer be where its process put it. The trace
/// is changed only once all of the recovery data has proved readable.
pub fn recover(
    recovery_dir: &Path,
    sequence: u32,
    moved_to: Option<&Path>,
) -> Result<Option<Recovered>, Error> {
    let Some(folder) = Folder::find(recovery_dir, sequence) else {
        return Ok(None);
    };
    let _lock = folder.lock()?.ok_or(Error::Running)?;
    let checkpoint = Checkpoint::load(folder.path()).map_err(|cause| unreadable(&folder, cause))?;
    if checkpoint.bookmark.is_closed {
        folder.remove();
        return Ok(None);
    }
    if moved_to.is_some_and(|file| !checkpoint.bookmark.may_be_at(file)) {
        return Ok(None);
    }
    let mut rings = Vec::new();
    while let Some(ring) = RingFile::read(&folder.path().join(RingFile::name(rings.len())))? {
        rings.push(ring);
    }

    // Damage can put any value into any record, so a panic is one of its signs.
    let rehearsal = AssertUnwindSafe(|| replay(&folder, &mut rings, |b| Ok(Output::discarding(b))));
    panic::catch_unwind(rehearsal).map_err(|_| unreadable(&folder, Unreadable::Damaged))??;
    let mut recovered = replay(&folder, &mut rings, |mut bookmark| {
        if let Some(path) = moved_to {
            bookmark.path = path.into();
        }
        // The process may have died between creating the file and noting that.
        bookmark.created |= Path::new(&bookmark.path)
            .symlink_metadata()
            .is_ok_and(|file| file.len() == 0);
        Output::open(bookmark)
    })?;
    if let Some(failure) = recovered.totals.failure.take() {
        return Err(failure.into());
    }
    folder.remove();
    Ok(Some(recovered))
}

fn unreadable(folder: &Folder, cause: Unreadable) -> Error {
    let folder = folder.path().into();
    Error::Unreadable { folder, cause }
}

fn replay(
    folder: &Folder,
    rings: &mut [RingFile],
    open: impl FnOnce(Bookmark) -> Result<Output, output::Error>,
) -> Result<Recovered, Error> {
    let damaged = || unreadable(folder, Unreadable::Damaged);
    let Checkpoint {
        catalog,
        state,
        bookmark,
        positions,
    } = Checkpoint::load(folder.path()).map_err(|cause| unreadable(folder, cause))?;
    if rings.len() < positions.len() {
        return Err(damaged());
    }
    let positions = positions.into_iter().chain(std::iter::repeat(0));
    let consumers = rings
        .iter_mut()
        .zip(positions)
        .map(|(ring, at)| ring.consumer(at));
    let mut consumers = consumers.collect::<Option<Vec<_>>>().ok_or_else(damaged)?;

    let needs_opening = bookmark.piece > 0 && bookmark.file_bytes == 0;
    let dropped_before = bookmark.dropped_before;
    let mut timeline = Timeline::new(catalog, state, open(bookmark)?);
    if needs_opening {
        timeline.open_piece();
    }
    drain::pass(&mut timeline, &mut consumers, None).map_err(|_| damaged())?;
    let dropped = consumers.iter().map(|ring| ring.memory().dropped());
    let dropped = dropped.fold(0, u64::saturating_add);
    timeline.break_epoch().land();
    let totals = timeline.finish(Ending::Recovered, dropped.saturating_sub(dropped_before));
    let path = timeline.output().bookmark().path.clone().into();
    Ok(Recovered { path, totals })
}
