//! Sampled call stacks, put together from a sequence's interned frames.

use crate::proto::{InternedData, InternedText};
use foldhash::HashMap;
use std::sync::Arc;

/// The category of the instant that stands for a sample. Its name is the innermost function.
pub const SAMPLE: &str = "sample";

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    /// The parts of its path.
    pub path: Vec<Arc<[u8]>>,
    pub build_id: Arc<[u8]>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Arc<[u8]>,
    pub module: Arc<Module>,
    pub address: u64,
}

/// Outermost first.
pub type Stack = Arc<[Arc<Frame>]>;

#[derive(Default)]
pub(crate) struct Stacks {
    /// Functions, paths and build ids.
    texts: [HashMap<u64, Arc<[u8]>>; 3],
    modules: HashMap<u64, Arc<Module>>,
    frames: HashMap<u64, Arc<Frame>>,
    stacks: HashMap<u64, Stack>,
}

/// What is not known is empty.
fn find<T: Clone + Default>(table: &HashMap<u64, T>, iid: u64) -> T {
    table.get(&iid).cloned().unwrap_or_default()
}

impl Stacks {
    pub fn get(&self, iid: u64) -> Option<&Stack> {
        self.stacks.get(&iid)
    }

    /// Returns about how many bytes that takes.
    pub fn intern(&mut self, data: &InternedData) -> usize {
        const ENTRY_BYTES: usize = 96;
        let lists: [&[InternedText]; 3] =
            [&data.function_names, &data.mapping_paths, &data.build_ids];
        let mut bytes = ENTRY_BYTES * data.frames.len();
        for (table, list) in self.texts.iter_mut().zip(lists) {
            for entry in list {
                bytes += ENTRY_BYTES + entry.text().len();
                table.insert(entry.iid(), entry.text().into());
            }
        }
        let [functions, paths, build_ids] = &self.texts;
        for mapping in &data.mappings {
            let path: Vec<_> = mapping
                .path_string_ids
                .iter()
                .map(|&iid| find(paths, iid))
                .collect();
            bytes += ENTRY_BYTES + size_of_val(&*path);
            let build_id = find(build_ids, mapping.build_id());
            self.modules
                .insert(mapping.iid(), Arc::new(Module { path, build_id }));
        }
        for frame in &data.frames {
            let resolved = Frame {
                function: find(functions, frame.function_name_id()),
                module: find(&self.modules, frame.mapping_id()),
                address: frame.rel_pc(),
            };
            self.frames.insert(frame.iid(), Arc::new(resolved));
        }
        for callstack in &data.callstacks {
            let stack: Stack = callstack
                .frame_ids
                .iter()
                .map(|&iid| find(&self.frames, iid))
                .collect();
            bytes += ENTRY_BYTES + size_of_val(&*stack);
            self.stacks.insert(callstack.iid(), stack);
        }
        bytes
    }
}
