//! The machine's agents, under the numbers that the trace gives them.

use std::sync::OnceLock;

use rocsys_platform::Agent;

use crate::record::{self, Definition};

/// As they were when ROCr started: a program may choose its GPUs at any time before that.
static AS_RUNTIME_SEES_THEM: OnceLock<Vec<Agent>> = OnceLock::new();

fn read() -> Vec<Agent> {
    rocsys_platform::agents().unwrap_or_else(|_| rocsys_platform::cpu_agents())
}

/// For use once ROCr is starting.
pub fn all() -> &'static [Agent] {
    AS_RUNTIME_SEES_THEM.get_or_init(read)
}

/// The CPUs, and the GPUs too once ROCr has started.
pub fn known() -> Vec<Agent> {
    AS_RUNTIME_SEES_THEM.get().cloned().unwrap_or_else(|| {
        let mut agents = read();
        agents.retain(|agent| agent.cpu().is_some());
        agents
    })
}

pub fn are_all_known() -> bool {
    AS_RUNTIME_SEES_THEM.get().is_some()
}

pub fn definition() -> Definition {
    let describe = |agent: &Agent| record::Agent {
        number: agent.number,
        title: agent.title(),
        near_cpu: agent.gpu().map(|gpu| gpu.near_cpu),
        visible: agent.gpu().is_none_or(|gpu| gpu.hip_ordinal.is_some()),
    };
    Definition::Agents(known().iter().map(describe).collect())
}

pub fn of_driver_node(node: u32) -> Option<&'static Agent> {
    all().iter().find(|agent| agent.driver_node == node)
}

pub fn of_kfd_node(node: u32) -> Option<&'static Agent> {
    all().iter().find(|agent| agent.node_id == node)
}

pub fn of_hip_ordinal(ordinal: u32) -> Option<&'static Agent> {
    all().iter().find(|agent| {
        agent
            .gpu()
            .is_some_and(|gpu| gpu.hip_ordinal == Some(ordinal))
    })
}
