//! Gauges of the CPUs, the GPUs and this process, from files that stay open between readings.

mod cpu;
mod gpu;
mod live_file;
mod process;

use std::path::Path;

use crate::Agent;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gauge {
    /// The agent's number; `None` for the process.
    pub agent: Option<u32>,
    pub name: String,
    /// `%`, `bytes`, `MHz`, `W`, `°C`, `s` or `count`.
    pub unit: &'static str,
}

/// Reports the values of some gauges, each by its index in the list.
type Sensor = Box<dyn FnMut(&mut dyn FnMut(usize, f64)) + Send>;

/// The gauges that this machine has. A forked child must open its own.
#[derive(Default)]
pub struct Gauges {
    list: Vec<Gauge>,
    sensors: Vec<Sensor>,
}

impl Gauges {
    /// Every gauge of the CPUs, of the GPUs that HIP can see, and of the process.
    pub fn open(agents: &[Agent]) -> Self {
        Self::open_under(Path::new("/"), agents)
    }

    /// Just the load of each CPU agent.
    pub fn open_load_only(agents: &[Agent]) -> Self {
        let mut gauges = Self::default();
        cpu::add_loads(&mut gauges, Path::new("/"), agents);
        gauges
    }

    /// As [`Gauges::open`], with `root` in place of `/`.
    pub fn open_under(root: &Path, agents: &[Agent]) -> Self {
        let mut gauges = Self::default();
        cpu::add_loads(&mut gauges, root, agents);
        for agent in agents {
            if let Some(cpu) = agent.cpu() {
                cpu::add_frequency(&mut gauges, root, agent.number, cpu);
            }
            if let Some(gpu) = agent.gpu().filter(|gpu| gpu.hip_ordinal.is_some()) {
                gpu::add(&mut gauges, root, agent.number, gpu);
            }
        }
        process::add_memory(&mut gauges, root);
        process::add_usage(&mut gauges);
        gauges
    }

    pub fn list(&self) -> &[Gauge] {
        &self.list
    }

    /// Reports each gauge once, by its index in [`Gauges::list`]. One with no value now is left
    /// out: its file failed, or it is a load and no clock tick has passed.
    pub fn read(&mut self, mut report: impl FnMut(usize, f64)) {
        for sensor in &mut self.sensors {
            sensor(&mut report);
        }
    }

    fn declare(&mut self, agent: Option<u32>, name: &str, unit: &'static str) -> usize {
        let name = name.into();
        self.list.push(Gauge { agent, name, unit });
        self.list.len() - 1
    }

    /// Adds a gauge that is read on its own.
    fn add(
        &mut self,
        agent: u32,
        name: &str,
        unit: &'static str,
        mut value: impl FnMut() -> Option<f64> + Send + 'static,
    ) {
        let index = self.declare(Some(agent), name, unit);
        self.sensors.push(Box::new(move |report| {
            if let Some(value) = value() {
                report(index, value);
            }
        }));
    }
}
