//! Threads, locks, NUMA and VA-API.

pub fn install() {}
