//! The GPUs that can be simulated.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Arch {
    Gfx90a,
    Gfx942,
    Gfx1030,
}

pub struct Model {
    pub product: &'static str,
    pub gfx_version: u64,
    pub device_id: u64,
    pub firmware: u64,
    pub dies: u64,
    pub compute_units: u64,
    pub shader_arrays: u64,
    pub arrays_per_engine: u64,
    pub simds_per_unit: u64,
    pub waves_per_simd: u64,
    pub wave_size: u64,
    pub vram_gib: u64,
    pub clock_mhz: u64,
    pub memory_clock_mhz: u64,
    /// Data-centre GPUs have xGMI links and ECC.
    pub is_instinct: bool,
    pub idle_watts: u64,
    pub cap_watts: u64,
    pub power_file: &'static str,
    pub has_edge_sensor: bool,
}

const MI210: Model = Model {
    product: "AMD Instinct MI210",
    gfx_version: 90010,
    device_id: 0x740f,
    firmware: 78,
    dies: 1,
    compute_units: 104,
    shader_arrays: 8,
    arrays_per_engine: 1,
    simds_per_unit: 4,
    waves_per_simd: 8,
    wave_size: 64,
    vram_gib: 64,
    clock_mhz: 1700,
    memory_clock_mhz: 1600,
    is_instinct: true,
    idle_watts: 42,
    cap_watts: 300,
    power_file: "power1_average",
    has_edge_sensor: true,
};

const MI300X: Model = Model {
    product: "AMD Instinct MI300X",
    gfx_version: 90402,
    device_id: 0x74a1,
    firmware: 150,
    dies: 8,
    compute_units: 304,
    shader_arrays: 32,
    vram_gib: 192,
    clock_mhz: 2100,
    memory_clock_mhz: 1300,
    idle_watts: 135,
    cap_watts: 750,
    power_file: "power1_input",
    has_edge_sensor: false,
    ..MI210
};

const RX6900XT: Model = Model {
    product: "AMD Radeon RX 6900 XT",
    gfx_version: 100300,
    device_id: 0x73bf,
    firmware: 118,
    compute_units: 80,
    arrays_per_engine: 2,
    simds_per_unit: 2,
    waves_per_simd: 16,
    wave_size: 32,
    vram_gib: 16,
    clock_mhz: 2250,
    memory_clock_mhz: 1000,
    is_instinct: false,
    idle_watts: 12,
    cap_watts: 255,
    ..MI210
};

impl Arch {
    pub fn model(self) -> &'static Model {
        match self {
            Self::Gfx90a => &MI210,
            Self::Gfx942 => &MI300X,
            Self::Gfx1030 => &RX6900XT,
        }
    }
}
