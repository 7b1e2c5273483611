//! Copies of the loaded code objects. The program may free its own as soon as it is loaded.

use std::{
    collections::BTreeMap,
    slice,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use zerocopy::FromBytes;

use super::lock;
use crate::sources::rocprofiler::sdk::{Event, Sdk};

const LOAD: u32 = 1;
const IN_MEMORY: u32 = 2;
/// Samples may be delivered after their code is unloaded.
const AFTERLIFE: Duration = Duration::from_secs(5);

#[derive(FromBytes)]
#[repr(C)]
struct Load {
    size: u64,
    id: u64,
    agents_uri_and_range: [u64; 6],
    storage: u32,
    address: usize,
    bytes: usize,
}

struct CodeObject {
    elf: Arc<[u8]>,
    unloaded: Option<Instant>,
}

static LOADED: Mutex<BTreeMap<u64, CodeObject>> = Mutex::new(BTreeMap::new());

/// In a context of its own, since one takes a single listener for a kind.
pub fn follow(sdk: &Sdk) -> Result<(), String> {
    let context = sdk.context()?;
    sdk.listen(context, c"CODE_OBJECT", &[LOAD], on_load)?;
    sdk.start(context)
}

fn on_load(event: &Event) {
    // SAFETY: that is this operation's payload.
    let load: Load = unsafe { event.payload.read() };
    let mut loaded = lock(&LOADED);
    loaded.retain(|_, object| object.unloaded.is_none_or(|at| at.elapsed() < AFTERLIFE));
    if let Some(object) = loaded.get_mut(&load.id) {
        object.unloaded = Some(Instant::now());
    } else if event.is_start() && load.storage == IN_MEMORY && load.address != 0 {
        // SAFETY: ROCr is loading these bytes.
        let bytes = unsafe { slice::from_raw_parts(load.address as *const u8, load.bytes) };
        // Each GPU loads the same file.
        let twin = loaded.values().find(|object| *object.elf == *bytes);
        let object = CodeObject {
            elf: twin.map_or_else(|| bytes.into(), |twin| twin.elf.clone()),
            unloaded: None,
        };
        loaded.insert(load.id, object);
    }
}

pub fn elf(id: u64) -> Option<Arc<[u8]>> {
    lock(&LOADED).get(&id).map(|object| object.elf.clone())
}
