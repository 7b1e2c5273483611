//! The flight recorder: the latest chunks of a trace, in segments that are dropped oldest first.
//!
//! Each segment starts with an opening, which begins the open slices again. So the first segment's
//! opening and all the bodies make a trace.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    ffi::OsString,
    fs::{self, File},
    io, mem,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rocsys_settings::KeepLast;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::{Bookmark, Chunk, Error, Output, with_suffix};

/// What is kept exceeds the limit by about one segment.
const SEGMENTS: u64 = 8;
/// A limit in time has this one beside it.
pub const MOST_BYTES_FOR_A_TIME: u64 = 128_000_000;
const COPY_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Segment {
    number: u64,
    started_ns: u64,
    opening_bytes: u64,
    body_bytes: u64,
    events: u64,
}

/// Which segments there are. It is saved with each checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    bytes: u64,
    span_ns: Option<u64>,
    /// Segments are files here, to outlive the process. Failing that, they are in memory.
    folder: Option<OsString>,
    older: VecDeque<Segment>,
    present: Segment,
    /// The limit in bytes has dropped what the limit in time would have kept.
    pub was_cut_short: bool,
}

/// The segments' files, by number.
#[derive(Default)]
pub struct Files(BTreeMap<u64, (File, Option<PathBuf>)>);

impl Files {
    /// No checkpoint may name the others any more.
    pub fn keep_only(&mut self, kept: Option<&Kept>) {
        let first = kept.and_then(|kept| kept.segments().next());
        let later = self.0.split_off(&first.map_or(u64::MAX, |s| s.number));
        for path in (mem::replace(&mut self.0, later).into_values()).filter_map(|(_, path)| path) {
            let _ = fs::remove_file(path);
        }
    }
}

impl Kept {
    pub fn new(limit: KeepLast, folder: Option<&Path>, now_ns: u64) -> Self {
        let (bytes, span_ns) = match limit {
            KeepLast::Bytes(bytes) => (bytes, None),
            KeepLast::Time(time) => (MOST_BYTES_FOR_A_TIME, Some(time.as_nanos() as u64)),
        };
        Self {
            bytes,
            span_ns,
            folder: folder.map(Into::into),
            older: VecDeque::new(),
            present: Segment {
                started_ns: now_ns,
                ..Segment::default()
            },
            was_cut_short: false,
        }
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.older.iter().chain([&self.present])
    }

    fn events(&self) -> u64 {
        self.segments().map(|segment| segment.events).sum()
    }

    pub fn segment_is_full(&self, now_ns: u64) -> bool {
        let age_ns = now_ns.saturating_sub(self.present.started_ns);
        let is_old = self.span_ns.is_some_and(|span| age_ns >= span / SEGMENTS);
        let bytes = self.present.body_bytes;
        bytes >= self.bytes / SEGMENTS || (is_old && bytes > 0)
    }

    fn start_segment(&mut self, now_ns: u64) {
        self.older.push_back(self.present);
        self.present = Segment {
            number: self.present.number + 1,
            started_ns: now_ns,
            ..Segment::default()
        };
    }

    /// What the present segment holds so far is its opening.
    pub(super) fn end_opening(&mut self) {
        self.present.opening_bytes += mem::take(&mut self.present.body_bytes);
    }

    pub(super) fn append(
        &mut self,
        files: &mut Files,
        bytes: &[u8],
        events: u64,
    ) -> io::Result<()> {
        let end = self.present.opening_bytes + self.present.body_bytes;
        self.file(files, &self.present)?.write_all_at(bytes, end)?;
        self.present.body_bytes += bytes.len() as u64;
        self.present.events += events;
        Ok(())
    }

    /// Whether the later segments cover the time.
    fn first_is_too_old(&self, now_ns: u64) -> bool {
        let both = self.segments().nth(1).zip(self.span_ns);
        both.is_some_and(|(next, span)| now_ns.saturating_sub(next.started_ns) >= span)
    }

    pub fn has_needless_segment(&self, now_ns: u64) -> bool {
        let later = self.segments().skip(1).map(|segment| segment.body_bytes);
        later.sum::<u64>() >= self.bytes || self.first_is_too_old(now_ns)
    }

    fn drop_needless_segments(&mut self, now_ns: u64) {
        while self.has_needless_segment(now_ns) {
            self.was_cut_short |= self.span_ns.is_some() && !self.first_is_too_old(now_ns);
            self.older.pop_front();
        }
    }

    /// Hands over the trace that the segments make, a block at a time.
    fn read(
        &self,
        files: &mut Files,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut block = Vec::new();
        for (index, segment) in self.segments().enumerate() {
            let start = if index == 0 { 0 } else { segment.opening_bytes };
            let end = segment.opening_bytes + segment.body_bytes;
            for at in (start..end).step_by(COPY_BYTES as usize) {
                block.resize((end - at).min(COPY_BYTES) as usize, 0);
                self.file(files, segment)?.read_exact_at(&mut block, at)?;
                take(&block)?;
            }
        }
        Ok(())
    }

    fn path(&self, number: u64) -> Option<PathBuf> {
        Some(Path::new(self.folder.as_ref()?).join(format!("kept-{number}")))
    }

    fn file<'a>(&self, files: &'a mut Files, segment: &Segment) -> io::Result<&'a File> {
        let place = match files.0.entry(segment.number) {
            Entry::Occupied(file) => return Ok(&file.into_mut().0),
            Entry::Vacant(place) => place,
        };
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        let path = self.path(segment.number);
        let file = match path.as_ref().map(|path| options.open(path)) {
            Some(Ok(file)) => file,
            _ => memfd_create("rocsys-kept", MemfdFlags::CLOEXEC)?.into(),
        };
        Ok(&place.insert((file, path)).0)
    }
}

impl Output {
    pub fn start_segment(&mut self, now_ns: u64, opening: &[Chunk]) {
        if let Some(kept) = &mut self.bookmark.kept {
            kept.start_segment(now_ns);
            self.write_opening(opening);
        }
    }

    /// Tells whether less than the wanted time has had to do.
    pub fn drop_needless_segments(&mut self, now_ns: u64) -> bool {
        self.bookmark.kept.as_mut().is_some_and(|kept| {
            kept.drop_needless_segments(now_ns);
            kept.was_cut_short
        })
    }

    pub fn remove_dropped_segments(&mut self) {
        self.segments.keep_only(self.bookmark.kept.as_ref());
    }

    /// Moves what is kept into the trace file, which takes all that follows.
    pub fn land(&mut self) {
        if let Some(kept) = self.bookmark.kept.take() {
            let mut segments = mem::take(&mut self.segments);
            let on_progress = mem::replace(&mut self.on_progress, Box::new(|_| ()));
            let copied = self.copy(&kept, &mut segments, &on_progress);
            (self.segments, self.on_progress) = (segments, on_progress);
            self.failure = self.failure.take().or(copied.err());
        }
    }

    /// Announces a snapshot, which recovery must not take for this trace.
    pub fn expect_snapshot(&mut self) {
        self.bookmark.snapshots += 1;
    }

    /// A new trace beside this one, which holds what is kept and has yet to be ended.
    pub fn snapshot(&mut self) -> Result<Self, Error> {
        let own = &self.bookmark;
        let suffix = format!("-snapshot-{}", own.snapshots);
        let mut snapshot = Self::open(Bookmark {
            path: with_suffix(own.path.as_ref(), &suffix).into(),
            lost_events: own.lost_events,
            dropped_before: own.dropped_before,
            ..own.blank()
        })?;
        if let Some(kept) = &own.kept {
            snapshot.copy(kept, &mut self.segments, &|_| (self.on_progress)(own))?;
        }
        Ok(snapshot)
    }

    fn copy(
        &mut self,
        kept: &Kept,
        segments: &mut Files,
        on_progress: &dyn Fn(&Bookmark),
    ) -> Result<(), Error> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let mut end = self.bookmark.file_bytes;
        let copied = kept.read(segments, |block| {
            file.write_all_at(block, end)?;
            end += block.len() as u64;
            on_progress(&self.bookmark);
            Ok(())
        });
        if let Err(cause) = copied {
            let _ = file.set_len(self.bookmark.file_bytes);
            self.bookmark.written_events = 0;
            self.bookmark.lost_events += kept.events();
            return Err(self.error(cause));
        }
        self.bookmark.file_bytes = end;
        self.bookmark.written_events = kept.events();
        Ok(())
    }
}
