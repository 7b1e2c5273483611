//! Facts read from sysfs, procfs and code objects. Nothing here loads or calls a ROCm library.

mod agent;
pub mod descriptor;
pub mod names;
mod sysfs;
pub mod telemetry;
mod topology;
mod visibility;

pub use agent::{Agent, AgentKind, Cpu, Gpu};
pub use topology::{Error, agents, agents_under, check_kfd_access, cpu_agents, cpu_agents_under};
pub use visibility::Visibility;
