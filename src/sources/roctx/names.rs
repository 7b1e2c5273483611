//! The calls that name tracks. They count in a pause too.

use std::ffi::c_int;

use rocsys_platform::Agent;
use rocsys_rebind::Hook;

use super::Text;
use crate::{
    os::shielded,
    record::Definition,
    session::{self, Recorder},
    sources::{agents, hsa, wrap::hook},
};

const MAX_NAME_CHARACTERS: usize = 256;

pub static HOOKS: &[Hook] = &[
    hook!(roctxNameOsThread(name: Text) -> c_int, |real| {
        with_name(name, |name| Recorder::current().name_thread(name.as_bytes()));
        real(name)
    }),
    hook!(roctxNameHipStream(name: Text, stream: u64) -> c_int, |real| {
        with_name(name, |name| session::define(&Definition::StreamNamed(stream, name)));
        real(name, stream)
    }),
    hook!(roctxNameHipDevice(name: Text, device: u32) -> c_int, |real| {
        with_name(name, |name| name_agent(of_hip_device(device), name));
        real(name, device)
    }),
    hook!(roctxNameHsaAgent(name: Text, agent: Option<&u64>) -> c_int, |real| {
        let known = || hsa::agent_of(*agent?).map(|agent| agent.number);
        with_name(name, |name| name_agent(known(), name));
        real(name, agent)
    }),
];

fn with_name<T>(name: Text, apply: impl FnOnce(String) -> T) {
    if session::is_live() && !name.bytes().is_empty() {
        shielded(|| {
            let name = String::from_utf8_lossy(name.bytes());
            apply(name.chars().take(MAX_NAME_CHARACTERS).collect())
        });
    }
}

fn name_agent(number: Option<u32>, name: String) {
    if let Some(number) = number {
        session::define(&Definition::AgentNamed(number, name));
    }
}

fn of_hip_device(ordinal: u32) -> Option<u32> {
    if agents::are_all_known() {
        return agents::of_hip_ordinal(ordinal).map(|agent| agent.number);
    }
    // The program may yet choose other GPUs, so this reading is not kept.
    let has_it = |agent: &Agent| agent.gpu().and_then(|gpu| gpu.hip_ordinal) == Some(ordinal);
    let agent = rocsys_platform::agents().ok()?.into_iter().find(has_it);
    agent.map(|agent| agent.number)
}
