//! The tree of tracks, and the process that each belongs to.

use crate::limits::{self, Limit};
use crate::process::Process;
use crate::proto::TrackDescriptor;
use foldhash::HashMap;
use protobuf::Message;
use std::sync::Arc;

/// A track as last described. Lanes are tracks of their own, with one name and one parent.
#[derive(Debug)]
pub struct Track {
    /// Counts the trace's tracks from 0, and stays when a track is renamed.
    pub index: usize,
    /// The [`Process::index`] of its process.
    pub process: usize,
    pub name: String,
    pub parent: Option<Arc<Track>>,
    pub descriptor: TrackDescriptor,
}

impl Track {
    /// The thread's id, for a thread's track or one beneath it.
    pub fn tid(&self) -> Option<i64> {
        self.descriptor
            .thread
            .tid
            .or_else(|| self.parent.as_ref()?.tid())
    }

    /// The number and the track of the agent that this track is, or is beneath.
    pub fn agent(&self) -> Option<(u64, &Track)> {
        let parent = self.parent.as_ref()?;
        if parent.name != "Agents" {
            return parent.agent();
        }
        Some((self.name.split(' ').nth(1)?.parse().ok()?, self))
    }
}

struct Entry {
    index: usize,
    sequence: u32,
    descriptor: TrackDescriptor,
    resolved: Option<Arc<Track>>,
}

#[derive(Default)]
pub(crate) struct Tracks {
    entries: HashMap<u64, Entry>,
    pub processes: Vec<Arc<Process>>,
    process_of_uuid: HashMap<u64, usize>,
    /// A process writes one sequence. That tells equal pids apart, which a thread's pid would not.
    process_of_sequence: HashMap<u32, usize>,
    memory: usize,
}

impl Tracks {
    pub fn describe(&mut self, sequence: u32, descriptor: TrackDescriptor) -> Result<(), Limit> {
        let uuid = descriptor.uuid();
        if let Some(described) = descriptor.process.as_ref() {
            let index = *self
                .process_of_uuid
                .entry(uuid)
                .or_insert_with(|| add_process(&mut self.processes));
            self.process_of_sequence.insert(sequence, index);
            let process = Arc::make_mut(&mut self.processes[index]);
            process.uuid = uuid;
            process.pid = described.pid();
            process.name = String::from_utf8_lossy(described.process_name()).into();
        }
        let memory = |descriptor: &TrackDescriptor| 768 + 3 * descriptor.compute_size() as usize;
        let index = match self.entries.get(&uuid) {
            Some(entry) if entry.descriptor == descriptor => return Ok(()),
            Some(entry) => {
                self.memory -= memory(&entry.descriptor);
                entry.index
            }
            None => self.entries.len(),
        };
        self.memory += memory(&descriptor);
        self.entries.insert(
            uuid,
            Entry {
                index,
                sequence,
                descriptor,
                resolved: None,
            },
        );
        if self.memory > limits::TRACK_BYTES {
            Err(Limit::Tracks)
        } else {
            Ok(())
        }
    }

    /// The track that an event on `sequence` names. One that was never described has no name.
    pub fn resolve(&mut self, uuid: u64, sequence: u32, depth: usize) -> Result<Arc<Track>, Limit> {
        if depth > limits::TRACK_DEPTH {
            return Err(Limit::TrackDepth);
        }
        if !self.entries.contains_key(&uuid) {
            self.describe(
                sequence,
                TrackDescriptor {
                    uuid: Some(uuid),
                    ..Default::default()
                },
            )?;
        }
        let parent = match self.entries[&uuid].descriptor.parent_uuid() {
            0 => None,
            parent => Some(self.resolve(parent, sequence, depth + 1)?),
        };
        let entry = self.entries.get_mut(&uuid).expect("described above");
        let same_parent = |track: &&Arc<Track>| {
            track.parent.as_ref().map(Arc::as_ptr) == parent.as_ref().map(Arc::as_ptr)
        };
        if let Some(track) = entry.resolved.as_ref().filter(same_parent) {
            return Ok(track.clone());
        }
        let descriptor = entry.descriptor.clone();
        let known = self
            .process_of_uuid
            .get(&uuid)
            .copied()
            .or(parent.as_ref().map(|parent| parent.process));
        let process = known.unwrap_or_else(|| {
            *self
                .process_of_sequence
                .entry(entry.sequence)
                .or_insert_with(|| add_process(&mut self.processes))
        });
        let names = [
            descriptor.name(),
            descriptor.static_name(),
            descriptor.thread.thread_name(),
            descriptor.process.process_name(),
        ];
        let name = names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or_default();
        let name = String::from_utf8_lossy(name).into();
        let track = Track {
            index: entry.index,
            process,
            name,
            parent,
            descriptor,
        };
        Ok(entry.resolved.insert(Arc::new(track)).clone())
    }
}

fn add_process(processes: &mut Vec<Arc<Process>>) -> usize {
    let index = processes.len();
    processes.push(Arc::new(Process {
        index,
        ..Process::default()
    }));
    index
}
