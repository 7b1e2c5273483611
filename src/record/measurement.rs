//! What the GPU's own instruments tell of a kernel.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Measurement {
    /// The id of each counter's gauge, and its value.
    Counters(Vec<(u32, f64)>),
    /// The path of the file.
    ThreadTrace(String),
    Failed,
}

impl Measurement {
    pub fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("every measurement has a MessagePack form")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        rmp_serde::from_slice(bytes).ok()
    }
}

/// Where a PC sample found a wave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub agent: u32,
    /// The kernel's.
    pub symbol: u32,
    /// In the code object.
    pub offset: u64,
    /// `file:line`.
    pub source: Option<String>,
    /// Why the instruction was not issued.
    pub stall: Option<String>,
}
