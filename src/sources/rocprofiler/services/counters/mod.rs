//! Source `counters`. The SDK programs the hardware, and evaluates derived counters.

mod offer;
mod per_device;
mod per_kernel;
mod set;

use rocsys_settings::CounterScope;

use super::settings;
use crate::sources::rocprofiler::sdk::Sdk;

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    match settings().counter_scope {
        CounterScope::Kernel => per_kernel::configure(sdk),
        CounterScope::Device => per_device::configure(sdk),
    }
}
