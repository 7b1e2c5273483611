//! What each definition does to the catalog, and draws.

use super::{
    Timeline,
    canvas::{Meter, Track},
    gpu::{Job, Node},
    sequence::Label,
};
use crate::record::{Agent, Definition, GraphNode, LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM};

impl Timeline {
    pub(super) fn define(&mut self, ns: u64, definition: Definition) {
        use Definition::*;
        self.start_is_stale |=
            matches!(definition, Process(_) | Rank { .. } | Route(_) | Library(_));
        if matches!(
            definition,
            Rank { .. } | Agents(_) | StreamNamed(..) | AgentNamed(..)
        ) {
            self.canvas.sequence.forget_tracks();
        }
        let catalog = &mut self.catalog;
        catalog.revision += 1;
        match definition {
            Process(process) => catalog.process = process,
            Rank { rank, ranks } => catalog.rank = Some((rank, ranks)),
            Route(route) => catalog.route = Some(route),
            Library(path) if catalog.libraries.contains(&path) => {}
            Library(path) => catalog.libraries.push(path),
            Agents(agents) => agents
                .into_iter()
                .for_each(|agent| self.define_agent(ns, agent)),
            Functions(api, functions) => catalog.define_functions(api, functions),
            Gauge(id, gauge) => _ = catalog.gauges.insert(id, gauge),
            Symbol(id, exact) => catalog.define_symbol(id, exact),
            KernelHandle(handle, kernel) => _ = catalog.kernel_handles.insert(handle, kernel),
            StreamCreated { handle, agent } => _ = catalog.create_stream(handle, Some(agent)),
            StreamDestroyed(handle) => _ = catalog.streams.remove(&handle),
            // The ordered ring does not say which thread's stream that is.
            StreamNamed(PER_THREAD_STREAM, _) => {}
            StreamNamed(NULL_STREAM | LEGACY_STREAM, name) => {
                _ = catalog.stream_names.insert(0, name)
            }
            StreamNamed(handle, name) => {
                let number = catalog.stream(handle).number;
                catalog.stream_names.insert(number, name);
            }
            AgentNamed(agent, name) => {
                catalog.agent_names.insert(agent, name);
                self.canvas.track(catalog, Track::Agent(agent));
            }
            Allocated {
                address,
                bytes,
                agent,
            } => {
                catalog.allocate(address, bytes, agent);
                self.draw_memory(agent, ns);
            }
            Freed(address) => {
                if let Some(agent) = catalog.free(address) {
                    self.draw_memory(agent, ns);
                }
            }
            GraphSet { handle, is_new } => catalog.graphs.set(handle, is_new),
            GraphNodes(handle, nodes) => {
                let node = |GraphNode { work, collective }| Node {
                    job: Job::of(catalog, work),
                    collective,
                };
                let nodes = nodes.into_iter().map(node).collect();
                catalog.graphs.add_nodes(handle, nodes);
            }
            GraphDestroyed(handle) => catalog.graphs.destroy(handle),
            Paused(true) if self.state.paused_since_ns.is_some() => {}
            Paused(true) => {
                self.state.paused_since_ns = Some(ns);
                self.draw_pause();
            }
            Paused(false) => self.end_pause(ns),
            Site(id, site) => _ = catalog.sites.insert(id, site),
            Frame(id, frame) => catalog.frames.define(id, frame),
            ThreadNamed(tid, name) => {
                self.canvas.rename_thread(catalog, tid, &name);
                let threads = self.state.threads.iter_mut();
                for thread in threads.filter(|thread| thread.tid == tid) {
                    thread.name.clone_from(&name);
                }
            }
        }
    }

    fn define_agent(&mut self, ns: u64, agent: Agent) {
        let number = agent.number;
        let before = self.catalog.agents.insert(number, agent);
        if !before.is_some_and(|agent| agent.visible) {
            self.draw_present_meters(number, ns);
        }
    }

    /// Gives an agent its counters from the start of a piece.
    pub(super) fn draw_present_meters(&mut self, agent: u32, ns: u64) {
        if !self
            .catalog
            .agents
            .get(&agent)
            .is_some_and(|agent| agent.visible)
        {
            return;
        }
        self.draw_memory(agent, ns);
        if !self.catalog.is_cpu(agent) {
            for meter in [Meter::Queued, Meter::CopyBandwidth] {
                // Changes from before `ns` may still be waiting to be drawn.
                let (since_ns, value) = self.state.gpu.meters.last(agent, meter);
                let since_ns = since_ns.max(self.state.timebase.origin_ns());
                let track = self.canvas.track(&self.catalog, Track::Meter(agent, meter));
                self.canvas.sequence.counter(track, since_ns, value as f64);
            }
        }
    }

    fn draw_memory(&mut self, agent: u32, ns: u64) {
        if self.catalog.process.shows_memory {
            let bytes = self.catalog.memory_in_use.get(&agent).copied().unwrap_or(0);
            let track = self
                .canvas
                .track(&self.catalog, Track::Meter(agent, Meter::Memory));
            self.canvas.sequence.counter(track, ns, bytes as f64);
        }
    }

    /// Begins the slice of the pause that is under way, if one is.
    pub(super) fn draw_pause(&mut self) {
        if let Some(since_ns) = self.state.paused_since_ns {
            let track = self.canvas.track(&self.catalog, Track::Pauses);
            let words = &self.canvas.words;
            let label = Label::Interned(&words.titles.paused);
            self.canvas
                .sequence
                .begin(track, since_ns, &words.categories.tracer, label);
        }
    }

    pub(super) fn end_pause(&mut self, ns: u64) {
        if self.state.paused_since_ns.take().is_some() {
            let track = self.canvas.track(&self.catalog, Track::Pauses);
            self.canvas.sequence.end(track, ns);
        }
    }
}
