//! Where packets go: appended to the trace file or the flight recorder, a deflated chunk at a
//! time, and handed to the recordings of tracing services.

mod deflater;
mod kept;
mod naming;
pub mod notes;
mod recording;
pub mod trace_config;

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::bridge::{Packets, ffi};
use deflater::Deflater;
pub use kept::{Kept, MOST_BYTES_FOR_A_TIME};
pub use naming::{piece_path, with_suffix};
pub use recording::Recording;

/// A recording's ring buffer loses the rest of the epoch whose start it overwrites.
const RECORDING_EPOCH_BYTES: usize = 128 << 10;

/// How far a trace has got. With it, a trace can be cut back to this point and continued.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    /// The first piece, or the name that is wanted for it until `created`.
    pub path: OsString,
    pub created: bool,
    pub piece: u32,
    /// Of the present piece: its length, and that of its packets before compression.
    pub file_bytes: u64,
    pub packet_bytes: u64,
    pub written_events: u64,
    pub lost_events: u64,
    pub sequence: u32,
    pub pid: u32,
    pub piece_size: u64,
    pub compress: bool,
    /// There is no file, for now or at all.
    pub is_closed: bool,
    /// What the rings had dropped when this file was opened.
    pub dropped_before: u64,
    /// The flight recorder, which takes the chunks until it lands.
    pub kept: Option<Kept>,
    pub snapshots: u32,
    /// The process has written an earlier file.
    pub follows_another: bool,
}

impl Bookmark {
    /// For another trace of this process.
    pub fn blank(&self) -> Self {
        Self {
            sequence: self.sequence,
            pid: self.pid,
            piece_size: self.piece_size,
            compress: self.compress,
            ..Self::default()
        }
    }

    /// Whether a file that starts with this trace's sequence id can be its first piece.
    pub fn may_be_at(&self, file: &Path) -> bool {
        let own = fs::canonicalize(&self.path).ok();
        (self.snapshots == 0 && !self.follows_another) || own == fs::canonicalize(file).ok()
    }
}

/// Whole packets, and how many events they hold.
pub struct Chunk {
    packets: Vec<u8>,
    events: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

pub struct Output {
    bookmark: Bookmark,
    /// Without a file, packets are only counted.
    file: Option<File>,
    /// After a failure nothing more is written, since later packets build on the lost ones.
    failure: Option<Error>,
    /// What the present piece took to begin its open slices again.
    opening_bytes: u64,
    deflater: Deflater,
    segments: kept::Files,
    pub recordings: Vec<Recording>,
    /// What they have been given since an epoch was last asked for.
    recorded_bytes: usize,
    captured: Option<Vec<Chunk>>,
    on_progress: Box<dyn Fn(&Bookmark)>,
}

impl Output {
    /// Counts packets and keeps none.
    pub fn discarding(bookmark: Bookmark) -> Self {
        Self {
            deflater: Deflater::new(bookmark.sequence),
            bookmark,
            file: None,
            failure: None,
            opening_bytes: 0,
            segments: kept::Files::default(),
            recordings: Vec::new(),
            recorded_bytes: 0,
            captured: None,
            on_progress: Box::new(|_| ()),
        }
    }

    /// Keeps chunks for [`into_captured`](Self::into_captured).
    pub fn capturing(bookmark: Bookmark) -> Self {
        Self {
            captured: Some(Vec::new()),
            ..Self::discarding(bookmark)
        }
    }

    pub fn into_captured(self) -> Vec<Chunk> {
        self.captured.unwrap_or_default()
    }

    /// Has `observer` told of every chunk, written or not.
    pub fn observed_by(self, observer: impl Fn(&Bookmark) + 'static) -> Self {
        let on_progress = Box::new(observer);
        Self {
            on_progress,
            ..self
        }
    }

    /// Creates the trace, or cuts it back to the bookmark if it exists.
    pub fn open(bookmark: Bookmark) -> Result<Self, Error> {
        Self::discarding(bookmark.clone()).back_at(bookmark)
    }

    /// As [`open`](Self::open), for an earlier bookmark of this output.
    pub fn back_at(mut self, bookmark: Bookmark) -> Result<Self, Error> {
        (self.bookmark, self.failure) = (bookmark, None);
        let opened = match (self.bookmark.is_closed, self.bookmark.created) {
            (true, _) => Ok(()),
            (false, true) => self.reopen(),
            (false, false) => self.create(),
        };
        opened.map_err(|cause| self.error(cause))?;
        Ok(self)
    }

    fn create(&mut self) -> io::Result<()> {
        let (path, file) = naming::create_first(self.bookmark.path.as_ref(), self.bookmark.pid)?;
        self.bookmark.path = path.into();
        self.bookmark.created = true;
        self.file = Some(file);
        if let Some(kept) = self.bookmark.kept.take() {
            // An empty file would not lead `recover` to its data.
            let mut packet = Packets::new(self.bookmark.sequence);
            packet.append(ffi::write_epoch_start);
            self.append(packet.bytes(), 0)?;
            self.bookmark.kept = Some(kept);
        }
        Ok(())
    }

    fn reopen(&mut self) -> io::Result<()> {
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOFOLLOW);
        let file = options.open(self.path())?;
        let length = file.metadata()?.len();
        if length > 0 && sequence_of(&file)? != Some(self.bookmark.sequence) {
            return Err(io::Error::other("it is another trace by now"));
        }
        if length < self.bookmark.file_bytes {
            return Err(io::Error::other("it is shorter than its process left it"));
        }
        self.remove_unused_piece()?;
        file.set_len(self.bookmark.file_bytes)?;
        self.file = Some(file);
        Ok(())
    }

    /// The process may have died between creating the next piece and noting that.
    fn remove_unused_piece(&self) -> io::Result<()> {
        let next = piece_path(
            self.bookmark.path.as_ref(),
            self.bookmark.piece.wrapping_add(1),
        );
        match next.symlink_metadata().ok().filter(|file| file.is_file()) {
            Some(file) if file.len() == 0 => fs::remove_file(next),
            Some(_)
                if File::open(next).and_then(sequence_of).ok()
                    == Some(Some(self.bookmark.sequence)) =>
            {
                Err(io::Error::other(
                    "it goes on further than its recovery data",
                ))
            }
            _ => Ok(()),
        }
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// The present piece.
    fn path(&self) -> PathBuf {
        piece_path(self.bookmark.path.as_ref(), self.bookmark.piece)
    }

    fn error(&self, cause: io::Error) -> Error {
        let path = self.path();
        Error { path, cause }
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Gives the last words of a failed trace their chance. They must start an epoch.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    /// Appends whole packets, which hold `events` events.
    pub fn write(&mut self, packets: &[u8], events: u64) {
        self.write_to_file(packets, events);
        for recording in &mut self.recordings {
            recording.write(packets, events);
            (self.on_progress)(&self.bookmark);
        }
        self.recorded_bytes += packets.len();
        if let Some(chunks) = &mut self.captured {
            let packets = packets.into();
            chunks.push(Chunk { packets, events });
        }
    }

    /// Whether the recordings need an epoch to start.
    pub fn wants_epoch(&self) -> bool {
        self.recorded_bytes >= RECORDING_EPOCH_BYTES && !self.recordings.is_empty()
    }

    pub fn note_epoch_broken(&mut self) {
        self.recorded_bytes = 0;
    }

    /// Starts a file or a segment. The recordings have these slices open already.
    pub fn write_opening(&mut self, opening: &[Chunk]) {
        for chunk in opening {
            self.write_to_file(&chunk.packets, chunk.events);
        }
        self.bookmark.kept.iter_mut().for_each(Kept::end_opening);
    }

    fn write_to_file(&mut self, packets: &[u8], events: u64) {
        if self.failure.is_none()
            && let Err(cause) = self.append(packets, events)
        {
            self.failure = Some(self.error(cause));
        }
        match self.failure {
            None => self.bookmark.written_events += events,
            Some(_) => self.bookmark.lost_events += events,
        }
        (self.on_progress)(&self.bookmark);
    }

    /// Accounts for an event that will never be written.
    pub fn count_lost(&mut self) {
        self.bookmark.lost_events += 1;
        (self.recordings.iter_mut()).for_each(|recording| recording.lost_events += 1);
    }

    fn append(&mut self, packets: &[u8], events: u64) -> io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let end = self.bookmark.file_bytes;
        let bytes = match self.bookmark.compress {
            true => self.deflater.wrap(packets)?,
            false => packets,
        };
        if let Some(kept) = &mut self.bookmark.kept {
            return kept.append(&mut self.segments, bytes, events);
        }
        file.write_all_at(bytes, end).inspect_err(|_| {
            // Half a packet would hide any that follow.
            let _ = file.set_len(end);
        })?;
        self.bookmark.file_bytes += bytes.len() as u64;
        self.bookmark.packet_bytes += packets.len() as u64;
        Ok(())
    }

    /// A piece that its opening alone filled would be followed by such pieces without end.
    pub fn piece_is_full(&self) -> bool {
        let size = self.bookmark.piece_size.max(2 * self.opening_bytes);
        self.failure.is_none() && self.bookmark.packet_bytes >= size
    }

    pub fn note_piece_opened(&mut self) {
        self.opening_bytes = self.bookmark.packet_bytes;
    }

    pub fn start_next_piece(&mut self) {
        match naming::create_piece(self.bookmark.path.as_ref(), self.bookmark.piece) {
            Ok((piece, file)) => {
                self.bookmark.piece = piece;
                self.bookmark.file_bytes = 0;
                self.bookmark.packet_bytes = 0;
                self.file = Some(file);
            }
            Err(cause) => self.failure = Some(self.error(cause)),
        }
    }
}

/// A trace file that something else writes.
pub fn create(wanted: &Path) -> Result<(PathBuf, File), Error> {
    let path = wanted.into();
    naming::create_first(wanted, std::process::id()).map_err(|cause| Error { path, cause })
}

/// The sequence id that one of our files starts with, which tells it from every other trace.
pub fn sequence_of(file: impl Read) -> io::Result<Option<u32>> {
    const PACKET_TAG: u64 = 1 << 3 | 2;
    const SEQUENCE_TAG: u64 = 10 << 3;
    let mut start = Vec::new();
    file.take(16).read_to_end(&mut start)?;
    let mut fields = protobuf::CodedInputStream::from_bytes(&start);
    Ok(match [(); 4].map(|()| fields.read_uint64().ok()) {
        [Some(PACKET_TAG), _, Some(SEQUENCE_TAG), id] => id.and_then(|id| id.try_into().ok()),
        _ => None,
    })
}
