//! Allocations, seen in ROCr so that every way of asking HIP for memory is covered.

use super::{
    runtime::{self, SUCCESS, Status},
    table::{Tables, originals},
};
use crate::{record::Definition, session};

/// Physical memory that is mapped later has a handle and no address. This keeps the two apart.
const HANDLE_BIT: u64 = 1 << 63;

originals! {
    POOL_ALLOCATE = hsa_amd_memory_pool_allocate(u64, u64, u32, *mut u64);
    POOL_FREE = hsa_amd_memory_pool_free(u64);
    REGION_ALLOCATE = hsa_memory_allocate(u64, u64, *mut u64);
    REGION_FREE = hsa_memory_free(u64);
    HANDLE_CREATE = hsa_amd_vmem_handle_create(u64, u64, i32, u64, *mut u64);
    HANDLE_RELEASE = hsa_amd_vmem_handle_release(u64);
}

pub fn wrap(tables: &mut Tables) {
    POOL_ALLOCATE.replace(tables, pool_allocate);
    POOL_FREE.replace(tables, pool_free);
    REGION_ALLOCATE.replace(tables, region_allocate);
    REGION_FREE.replace(tables, region_free);
    HANDLE_CREATE.replace(tables, handle_create);
    HANDLE_RELEASE.replace(tables, handle_release);
}

/// # Safety
/// A call that succeeded has written to `result`.
unsafe fn allocated(
    status: Status,
    pool: u64,
    bytes: u64,
    result: *const u64,
    mark: u64,
) -> Status {
    if let Some(agent) = runtime::agent_of(pool).filter(|_| status == SUCCESS) {
        // SAFETY: the call succeeded.
        let address = unsafe { *result } | mark;
        session::define(&Definition::Allocated {
            address,
            bytes,
            agent: agent.number,
        });
    }
    status
}

/// It is noted first, because another thread may get the address as soon as it is free.
fn freeing(address: u64) {
    session::define(&Definition::Freed(address));
}

unsafe extern "C-unwind" fn pool_allocate(
    pool: u64,
    bytes: u64,
    flags: u32,
    result: *mut u64,
) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe {
        allocated(
            POOL_ALLOCATE.get()(pool, bytes, flags, result),
            pool,
            bytes,
            result,
            0,
        )
    }
}

unsafe extern "C-unwind" fn region_allocate(region: u64, bytes: u64, result: *mut u64) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe {
        allocated(
            REGION_ALLOCATE.get()(region, bytes, result),
            region,
            bytes,
            result,
            0,
        )
    }
}

unsafe extern "C-unwind" fn handle_create(
    pool: u64,
    bytes: u64,
    kind: i32,
    flags: u64,
    result: *mut u64,
) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe {
        allocated(
            HANDLE_CREATE.get()(pool, bytes, kind, flags, result),
            pool,
            bytes,
            result,
            HANDLE_BIT,
        )
    }
}

unsafe extern "C-unwind" fn pool_free(address: u64) -> Status {
    freeing(address);
    // SAFETY: this is the caller's argument.
    unsafe { POOL_FREE.get()(address) }
}

unsafe extern "C-unwind" fn region_free(address: u64) -> Status {
    freeing(address);
    // SAFETY: this is the caller's argument.
    unsafe { REGION_FREE.get()(address) }
}

unsafe extern "C-unwind" fn handle_release(handle: u64) -> Status {
    freeing(handle | HANDLE_BIT);
    // SAFETY: this is the caller's argument.
    unsafe { HANDLE_RELEASE.get()(handle) }
}
