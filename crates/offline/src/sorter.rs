//! Sorts any number of small records in fixed memory, through an unnamed file in `TMPDIR`.

use anyhow::{Context, Result};
use bytemuck::Pod;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const RUN_BYTES: usize = if cfg!(test) { 256 } else { 16 << 20 };
const SCRATCH: &str = "cannot use a temporary file; set TMPDIR to a folder with room";

pub struct Sorter<T>(Sorted<T>);

/// Sorted runs: those in the file, counted in records, and the last one in memory.
pub struct Sorted<T> {
    file: Option<File>,
    runs: Vec<Range<usize>>,
    last: Vec<T>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self(Sorted {
            file: None,
            runs: Vec::new(),
            last: Vec::new(),
        })
    }
}

impl<T: Pod + Ord> Sorter<T> {
    pub fn push(&mut self, record: T) -> Result<()> {
        let Sorted { file, runs, last } = &mut self.0;
        last.push(record);
        if size_of_val(&**last) >= RUN_BYTES {
            last.sort();
            let file = match file {
                Some(file) => file,
                None => file.insert(tempfile::tempfile().context(SCRATCH)?),
            };
            file.write_all(bytemuck::cast_slice(last))
                .context(SCRATCH)?;
            let start = runs.last().map_or(0, |run| run.end);
            runs.push(start..start + last.len());
            last.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Sorted<T> {
        self.0.last.sort();
        self.0
    }
}

type Run<'a, T> = Box<dyn Iterator<Item = Result<T>> + Send + 'a>;

impl<T: Pod + Ord + Send + Sync> Sorted<T> {
    pub fn iter(&self) -> impl Iterator<Item = Result<T>> + Send {
        let mut runs: Vec<Run<T>> = self
            .runs
            .iter()
            .map(|run| self.stored(run.clone()))
            .collect();
        runs.push(Box::new(self.last.iter().copied().map(Ok)));
        let (mut heads, mut unread) = (BinaryHeap::new(), Vec::from_iter(0..runs.len()));
        std::iter::from_fn(move || {
            while let Some(run) = unread.pop() {
                match runs[run].next() {
                    Some(Ok(record)) => heads.push(Reverse((record, run))),
                    Some(error) => return Some(error),
                    None => {}
                }
            }
            let Reverse((record, run)) = PeekMut::pop(heads.peek_mut()?);
            unread.push(run);
            Some(Ok(record))
        })
    }

    fn stored(&self, mut rest: Range<usize>) -> Run<'_, T> {
        let step = (RUN_BYTES / 4 / size_of::<T>() / self.runs.len()).max(16);
        let mut buffer = Vec::new().into_iter();
        Box::new(std::iter::from_fn(move || {
            if buffer.len() == 0 {
                let mut records = vec![T::zeroed(); step.min(rest.len())];
                let offset = (rest.start * size_of::<T>()) as u64;
                let read = self
                    .file
                    .as_ref()?
                    .read_exact_at(bytemuck::cast_slice_mut(&mut records), offset);
                if let Err(error) = read.context(SCRATCH) {
                    return Some(Err(error));
                }
                rest.start += records.len();
                buffer = records.into_iter();
            }
            buffer.next().map(Ok)
        }))
    }
}

#[test]
fn runs_of_any_count_come_back_in_order() {
    for count in [0, 1, 31, 32, 33, 1000] {
        let mut numbers: Vec<u64> = (0..count).map(|index| index * 7919 % 257).collect();
        let mut sorter = Sorter::default();
        for number in &numbers {
            sorter.push(*number).unwrap();
        }
        numbers.sort();
        assert_eq!(
            sorter.finish().iter().collect::<Result<Vec<_>>>().unwrap(),
            numbers
        );
    }
}
