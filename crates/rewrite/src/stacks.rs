//! Interns the call stacks of one epoch of the output.

use foldhash::HashMap;
use rocsys_reader::proto::{self, InternedData, InternedText};
use rocsys_reader::{Frame, Module, Stack};
use std::hash::Hash;
use std::sync::Arc;

#[derive(Default)]
pub struct Stacks {
    /// Functions, paths and build ids.
    texts: [HashMap<Arc<[u8]>, u64>; 3],
    modules: HashMap<Arc<Module>, u64>,
    frames: HashMap<Arc<Frame>, u64>,
    /// By address. The stack is kept so that no other gets that address.
    stacks: HashMap<usize, (Stack, u64)>,
}

/// A value's id, and whether it is new.
fn id_of<T: Clone + Eq + Hash>(table: &mut HashMap<T, u64>, value: &T) -> (u64, bool) {
    let next = table.len() as u64 + 1;
    let iid = *table.entry(value.clone()).or_insert(next);
    (iid, iid == next)
}

impl Stacks {
    /// Adds to `fresh` what the epoch has yet to describe.
    pub fn intern(&mut self, stack: &Stack, fresh: &mut Option<InternedData>) -> u64 {
        let address = Arc::as_ptr(stack).addr();
        if let Some((_, iid)) = self.stacks.get(&address) {
            return *iid;
        }
        let (iid, fresh) = (self.stacks.len() as u64 + 1, fresh.get_or_insert_default());
        let frame_ids = stack.iter().map(|frame| self.frame(frame, fresh)).collect();
        fresh.callstacks.push(proto::Callstack {
            iid: Some(iid),
            frame_ids,
            ..Default::default()
        });
        self.stacks.insert(address, (stack.clone(), iid));
        iid
    }

    fn frame(&mut self, frame: &Arc<Frame>, fresh: &mut InternedData) -> u64 {
        let (iid, is_new) = id_of(&mut self.frames, frame);
        if is_new {
            let entry = proto::Frame {
                iid: Some(iid),
                function_name_id: Some(self.text(0, &frame.function, &mut fresh.function_names)),
                mapping_id: Some(self.module(&frame.module, fresh)),
                rel_pc: Some(frame.address),
                ..Default::default()
            };
            fresh.frames.push(entry);
        }
        iid
    }

    fn module(&mut self, module: &Arc<Module>, fresh: &mut InternedData) -> u64 {
        let (iid, is_new) = id_of(&mut self.modules, module);
        if is_new {
            let parts = module.path.iter();
            fresh.mappings.push(proto::Mapping {
                iid: Some(iid),
                path_string_ids: parts
                    .map(|part| self.text(1, part, &mut fresh.mapping_paths))
                    .collect(),
                build_id: Some(self.text(2, &module.build_id, &mut fresh.build_ids)),
                ..Default::default()
            });
        }
        iid
    }

    fn text(&mut self, table: usize, text: &Arc<[u8]>, fresh: &mut Vec<InternedText>) -> u64 {
        let (iid, is_new) = id_of(&mut self.texts[table], text);
        if is_new {
            fresh.push(InternedText {
                iid: Some(iid),
                text: Some(text.to_vec()),
                ..Default::default()
            });
        }
        iid
    }
}
