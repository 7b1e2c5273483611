//! The files through which programs see the GPUs.

pub mod paths;
pub mod telemetry;
pub mod topology;
