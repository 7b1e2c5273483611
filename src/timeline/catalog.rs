//! What definitions have told the timeline. It can be large and seldom changes, so it is saved
//! apart from the rest.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{gpu::Graphs, sequence::Name, stacks::Frames};
use crate::record::{self, Agent, Api, FunctionId, Gauge, Kernel, Process, WordKind};

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    /// Grows with every change.
    pub revision: u64,
    pub(super) process: Process,
    /// With the number of ranks.
    pub(super) rank: Option<(u32, Option<u32>)>,
    pub(super) route: Option<String>,
    pub(super) libraries: Vec<String>,
    pub(super) agents: BTreeMap<u32, Agent>,
    pub(super) agent_names: BTreeMap<u32, String>,
    pub(super) gauges: BTreeMap<u32, Gauge>,
    apis: [ApiFunctions; Api::COUNT],
    symbols: FxHashMap<u32, Symbol>,
    pub(super) kernel_handles: FxHashMap<u64, Kernel>,
    pub(super) streams: FxHashMap<u64, Stream>,
    pub(super) stream_names: FxHashMap<u32, String>,
    last_stream: u32,
    allocations: BTreeMap<u64, Allocation>,
    pub(super) memory_in_use: BTreeMap<u32, u64>,
    pub(super) graphs: Graphs,
    pub(super) frames: Frames,
    pub(super) sites: FxHashMap<u32, record::Site>,
}

#[derive(Default, Serialize, Deserialize)]
struct ApiFunctions {
    category: Name,
    functions: Vec<Function>,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: Name,
    /// The name again, as an argument's value.
    pub as_value: Name,
    pub parameters: Vec<(Name, WordKind)>,
    pub results: Vec<(Name, WordKind)>,
    /// Which parameter is a stream, and which a cause.
    pub stream: Option<usize>,
    pub cause: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Symbol {
    pub exact: Name,
    pub short: Name,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stream {
    pub number: u32,
    /// Unknown if its creation was not seen.
    pub agent: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Allocation {
    bytes: u64,
    agent: u32,
}

impl Catalog {
    pub fn define_functions(&mut self, api: Api, functions: Vec<record::Function>) {
        let named = |parameters: Vec<record::Parameter>| {
            let with_name = |p: record::Parameter| match p.kind {
                WordKind::Stream => ("stream".into(), p.kind),
                _ => (p.name.into(), p.kind),
            };
            parameters.into_iter().map(with_name).collect()
        };
        let place_of =
            |parameters: &[record::Parameter], kind| parameters.iter().position(|p| p.kind == kind);
        let function = |function: record::Function| Function {
            name: function.name.as_str().into(),
            as_value: function.name.into(),
            stream: place_of(&function.parameters, WordKind::Stream),
            cause: place_of(&function.parameters, WordKind::Cause),
            parameters: named(function.parameters),
            results: named(function.results),
        };
        self.apis[api as usize] = ApiFunctions {
            category: api.category().into(),
            functions: functions.into_iter().map(function).collect(),
        };
    }

    /// A function with its category.
    #[inline(always)]
    pub fn function(&self, id: FunctionId) -> Option<(&Name, &Function)> {
        let api = self.apis.get(id.api())?;
        Some((&api.category, api.functions.get(id.index())?))
    }

    pub fn define_symbol(&mut self, id: u32, exact: String) {
        let short = rocsys_platform::names::short_kernel_name(&exact).into();
        let exact = exact.into();
        self.symbols.insert(id, Symbol { exact, short });
    }

    pub fn symbol(&self, id: u32) -> Option<&Symbol> {
        self.symbols.get(&id)
    }

    pub fn new_stream_number(&mut self) -> u32 {
        self.revision += 1;
        self.last_stream = self.last_stream.wrapping_add(1);
        self.last_stream
    }

    /// Gives a handle the next number, also if it had another before.
    pub fn create_stream(&mut self, handle: u64, agent: Option<u32>) -> Stream {
        let number = self.new_stream_number();
        self.streams.insert(handle, Stream { number, agent });
        Stream { number, agent }
    }

    /// The stream of a handle, which is numbered now if it was never seen.
    #[inline]
    pub fn stream(&mut self, handle: u64) -> Stream {
        match self.streams.get(&handle) {
            Some(stream) => *stream,
            None => self.create_stream(handle, None),
        }
    }

    pub fn is_cpu(&self, agent: u32) -> bool {
        self.agents
            .get(&agent)
            .is_some_and(|a| a.near_cpu.is_none())
    }

    pub fn near_cpu(&self, gpu: u32) -> u32 {
        self.agents.get(&gpu).and_then(|a| a.near_cpu).unwrap_or(0)
    }

    pub fn agent_title(&self, number: u32) -> String {
        let title = self.agents.get(&number).map(|agent| agent.title.clone());
        let title = title.unwrap_or_else(|| format!("GPU {number}"));
        match self.agent_names.get(&number) {
            Some(name) => format!("{title} · {name}"),
            None => title,
        }
    }

    pub fn allocate(&mut self, address: u64, bytes: u64, agent: u32) {
        self.free(address);
        self.allocations
            .insert(address, Allocation { bytes, agent });
        let total = self.memory_in_use.entry(agent).or_default();
        *total = total.saturating_add(bytes);
    }

    /// The agent whose memory it was.
    pub fn free(&mut self, address: u64) -> Option<u32> {
        let Allocation { bytes, agent } = self.allocations.remove(&address)?;
        let total = self.memory_in_use.entry(agent).or_default();
        *total = total.saturating_sub(bytes);
        Some(agent)
    }

    /// The agent whose memory holds the address.
    pub fn owner(&self, address: u64) -> Option<u32> {
        let (start, allocation) = self.allocations.range(..=address).next_back()?;
        (address - start < allocation.bytes).then_some(allocation.agent)
    }
}
