//! Questions to ROCr, asked past any wrapper, and its handles under our agents' numbers.

use std::{
    ffi::c_void,
    ptr,
    sync::{PoisonError, RwLock},
};

use rocsys_platform::Agent;
use zerocopy::FromBytes;

use super::table::{Tables, originals};
use crate::sources::agents;

pub type Status = i32;
pub const SUCCESS: Status = 0;
const AGENT_INFO_DRIVER_NODE_ID: i32 = 0xa004;

pub type Visitor = unsafe extern "C" fn(u64, *mut c_void) -> Status;
pub type Getter = unsafe extern "C-unwind" fn(u64, i32, *mut c_void) -> Status;

originals! {
    ITERATE_AGENTS = hsa_iterate_agents(Visitor, *mut c_void);
    AGENT_INFO = hsa_agent_get_info(u64, i32, *mut c_void);
    ITERATE_POOLS = hsa_amd_agent_iterate_memory_pools(u64, Visitor, *mut c_void);
}

/// The handles of agents and of their memory pools. A region has its pool's handle.
static OWNERS: RwLock<Vec<(u64, &Agent)>> = RwLock::new(Vec::new());

/// Learns the handles of a ROCr that is starting.
pub fn connect(tables: &Tables) -> Option<()> {
    ITERATE_AGENTS.find(tables)?;
    AGENT_INFO.find(tables)?;
    ITERATE_POOLS.find(tables)?;
    let mut owners = Vec::new();
    // SAFETY: each function gets a visitor with its data, and the attribute is a `u32`.
    unsafe {
        for handle in collect(|visit, data| ITERATE_AGENTS.get()(visit, data)) {
            let node = attribute(AGENT_INFO.get(), handle, AGENT_INFO_DRIVER_NODE_ID);
            if let Some(agent) = node.and_then(agents::of_driver_node) {
                let pools = collect(|visit, data| ITERATE_POOLS.get()(handle, visit, data));
                owners.extend(
                    pools
                        .into_iter()
                        .chain([handle])
                        .map(|handle| (handle, agent)),
                );
            }
        }
    }
    *OWNERS.write().unwrap_or_else(PoisonError::into_inner) = owners;
    Some(())
}

/// The agent that has this handle, or whose pool or region has it.
pub fn agent_of(handle: u64) -> Option<&'static Agent> {
    let owners = OWNERS.read().unwrap_or_else(PoisonError::into_inner);
    owners
        .iter()
        .find(|(known, _)| *known == handle)
        .map(|(_, agent)| *agent)
}

/// The handles that one of ROCr's `iterate` functions visits.
fn collect(iterate: impl FnOnce(Visitor, *mut c_void) -> Status) -> Vec<u64> {
    unsafe extern "C" fn visit(handle: u64, handles: *mut c_void) -> Status {
        // SAFETY: this is the vector below.
        unsafe { (*handles.cast::<Vec<u64>>()).push(handle) };
        SUCCESS
    }
    let mut handles = Vec::new();
    iterate(visit, ptr::from_mut(&mut handles).cast());
    handles
}

/// # Safety
/// `get` is a `get_info` function for this kind of handle, and the attribute is a `T`.
pub unsafe fn attribute<T: FromBytes>(get: Getter, handle: u64, attribute: i32) -> Option<T> {
    let mut value = T::new_zeroed();
    // SAFETY: as the caller promises.
    (unsafe { get(handle, attribute, ptr::from_mut(&mut value).cast()) } == SUCCESS)
        .then_some(value)
}
