//! A CPU (a NUMA node) or a GPU, with each of the numbers that ROCm knows it by.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    /// The trace's number: CPUs from 0, then GPUs. No visibility variable changes it.
    pub number: u32,
    /// The folder under the driver's `topology/nodes`; the NUMA node where there is no driver.
    pub node_id: u32,
    /// ROCr's node number, which HIP's records and `HSA_AMD_AGENT_INFO_DRIVER_NODE_ID` carry.
    /// It counts the nodes that this process may open, hidden GPUs included.
    pub driver_node: u32,
    pub kind: AgentKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentKind {
    Cpu(Cpu),
    Gpu(Gpu),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// Linux's numbers for the node's hardware threads.
    pub cores: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// Such as `gfx90a`.
    pub arch: String,
    /// Such as `0000:c1:00.0`.
    pub pci: String,
    /// As ROCr gives it: `GPU-` and 16 hex digits, or `GPU-XX` where the GPU has none.
    pub uuid: String,
    pub render_minor: u32,
    /// The place among HSA's GPUs; `None` where `ROCR_VISIBLE_DEVICES` hides it.
    pub hsa_index: Option<u32>,
    /// HIP's device number; `None` where any of the visibility variables hides it.
    pub hip_ordinal: Option<u32>,
    /// The number of the nearest CPU agent.
    pub near_cpu: u32,
}

impl Agent {
    pub fn cpu(&self) -> Option<&Cpu> {
        match &self.kind {
            AgentKind::Cpu(cpu) => Some(cpu),
            AgentKind::Gpu(_) => None,
        }
    }

    pub fn gpu(&self) -> Option<&Gpu> {
        match &self.kind {
            AgentKind::Cpu(_) => None,
            AgentKind::Gpu(gpu) => Some(gpu),
        }
    }

    /// The name of the agent's track: `CPU 0`, or `GPU 2 · gfx90a · HIP 0 · 0000:c1:00.0`.
    pub fn title(&self) -> String {
        let number = self.number;
        let Some(Gpu {
            arch,
            pci,
            hip_ordinal,
            ..
        }) = self.gpu()
        else {
            return format!("CPU {number}");
        };
        match hip_ordinal {
            Some(ordinal) => format!("GPU {number} · {arch} · HIP {ordinal} · {pci}"),
            None => format!("GPU {number} · {arch} · {pci}"),
        }
    }
}
