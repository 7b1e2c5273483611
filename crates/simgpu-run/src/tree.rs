//! Writes the files that the kernel would show for a machine.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::arch::Model;
use crate::machine::{Link, Machine, Processor};

const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";
const FIRST_RENDER_MINOR: u64 = 128;
const CPU_CLOCK_MHZ: u64 = 3000;

/// Writes the tree unless `root` has one, and returns the canonical path of `root`.
pub fn create(root: &Path, machine: &Machine) -> io::Result<PathBuf> {
    fs::create_dir_all(root)?;
    // The ranks of a job may all be started with one root.
    let lock = File::open(root)?;
    lock.lock()?;
    if !root.join("sys").exists() {
        write_machine(&Folder(root.into()), machine)?;
    }
    root.canonicalize()
}

struct Folder(PathBuf);

impl Folder {
    fn at(&self, path: impl Display) -> Self {
        Self(self.0.join(path.to_string()))
    }

    fn entry(&self, name: &str) -> io::Result<PathBuf> {
        fs::create_dir_all(&self.0)?;
        Ok(self.0.join(name))
    }

    fn value(&self, name: &str, value: impl Display) -> io::Result<()> {
        fs::write(self.entry(name)?, format!("{value}\n"))
    }

    /// The date tells the driver that this is an idle value, to which it adds the GPU's activity.
    fn sensor(&self, name: &str, idle: u64) -> io::Result<()> {
        self.value(name, idle)?;
        File::open(self.0.join(name))?.set_modified(UNIX_EPOCH)
    }

    fn table(&self, name: &str, rows: &[(&str, u64)]) -> io::Result<()> {
        let rows: Vec<_> = rows
            .iter()
            .map(|(key, value)| format!("{key} {value}"))
            .collect();
        self.value(name, rows.join("\n"))
    }
}

fn write_machine(root: &Folder, machine: &Machine) -> io::Result<()> {
    let model = machine.model;
    root.at("dev").value("kfd", "")?;
    root.at("sys/module/amdgpu").value("initstate", "live")?;
    symlink(
        "../../devices/virtual/kfd/kfd",
        root.at("sys/class/kfd").entry("kfd")?,
    )?;
    // A card of no vendor. Where there is none at all, ROCm SMI (which RCCL starts) searches on
    // and on; where it finds AMD's, it leaves a lock for each in /dev/shm.
    fs::create_dir_all(root.at("sys/class/drm/card0").0)?;
    // libdrm's format: a version, then device, revision and name.
    root.value(
        "amdgpu.ids",
        format!(
            "1.0.0\n{:X},\t00,\tSimulated {}",
            model.device_id, model.product
        ),
    )?;

    let topology = root.at(TOPOLOGY);
    topology.value("generation_id", 1)?;
    topology.table(
        "system_properties",
        &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)],
    )?;
    for (node, processors) in (0..).zip(&machine.cpu_nodes) {
        write_node(&topology, machine, node, cpu_node(processors))?;
        write_numa_node(
            &root.at(format!("sys/devices/system/node/node{node}")),
            processors,
        )?;
    }
    for gpu in 0..machine.gpus {
        let node = machine.gpu_node(gpu);
        write_node(&topology, machine, node, gpu_node(model, gpu))?;
        let render_node = format!("renderD{}", FIRST_RENDER_MINOR + gpu);
        root.at("dev/dri").value(&render_node, "")?;
        let device = root.at(format!("sys/class/drm/{render_node}/device"));
        device.value("numa_node", machine.socket(node))?;
        write_telemetry(&device, model, gpu)?;
    }
    Ok(())
}

/// What sets a CPU node and a GPU node apart.
struct Node {
    gpu_id: u64,
    name: &'static str,
    /// Each property's name, with its value for this node.
    properties: Vec<(&'static str, u64)>,
    memory: [(&'static str, u64); 5],
    caches: Vec<[(&'static str, u64); 9]>,
}

fn write_node(topology: &Folder, machine: &Machine, number: u64, mut node: Node) -> io::Result<()> {
    let folder = topology.at(format!("nodes/{number}"));
    let (direct, indirect) = machine
        .links(number)
        .into_iter()
        .partition::<Vec<_>, _>(|link| link.is_direct);
    node.properties.extend([
        ("mem_banks_count", 1),
        ("caches_count", node.caches.len() as u64),
        ("io_links_count", direct.len() as u64),
        ("p2p_links_count", indirect.len() as u64),
        ("max_engine_clk_ccompute", CPU_CLOCK_MHZ),
    ]);
    folder.value("gpu_id", node.gpu_id)?;
    folder.value("name", node.name)?;
    folder.table("properties", &node.properties)?;
    folder.at("mem_banks/0").table("properties", &node.memory)?;
    for (index, cache) in node.caches.iter().enumerate() {
        folder.at("caches").at(index).table("properties", cache)?;
    }
    for (kind, links) in [("io_links", direct), ("p2p_links", indirect)] {
        fs::create_dir_all(folder.at(kind).0)?;
        for (index, link) in links.iter().enumerate() {
            folder
                .at(kind)
                .at(index)
                .table("properties", &link_properties(number, link))?;
        }
    }
    Ok(())
}

fn link_properties(from: u64, link: &Link) -> [(&'static str, u64); 12] {
    [
        ("type", link.bus as u64),
        ("version_major", 0),
        ("version_minor", 0),
        ("node_from", from),
        ("node_to", link.to),
        ("weight", link.weight),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", 50_000),
        ("max_bandwidth", 50_000),
        ("recommended_transfer_size", 0),
        ("flags", 1),
    ]
}

fn memory_bank(heap_type: u64, gib: u64, width: u64, clock_mhz: u64) -> [(&'static str, u64); 5] {
    [
        ("heap_type", heap_type),
        ("size_in_bytes", gib << 30),
        ("flags", 0),
        ("width", width),
        ("mem_clk_max", clock_mhz),
    ]
}

fn cpu_node(processors: &[Processor]) -> Node {
    const SYSTEM_HEAP: u64 = 0;
    let mut properties = vec![
        ("cpu_cores_count", processors.len() as u64),
        ("cpu_core_id_base", processors[0].apic_id),
    ];
    // KFD lists a GPU's properties for a CPU too, as zeros.
    properties.extend(
        gpu_properties(crate::Arch::Gfx90a.model(), 0)
            .into_iter()
            .map(|(name, _)| (name, 0)),
    );
    Node {
        gpu_id: 0,
        name: "",
        properties,
        memory: memory_bank(SYSTEM_HEAP, 16, 72, 3200),
        caches: Vec::new(),
    }
}

fn gpu_node(model: &Model, gpu: u64) -> Node {
    const CPU_VISIBLE_HEAP: u64 = 1;
    const GPU_DATA_CACHE: u64 = 9;
    let cache = |(level, kib)| {
        [
            ("processor_id_low", first_simd_id(gpu)),
            ("level", level),
            ("size", kib),
            ("cache_line_size", 64),
            ("cache_lines_per_tag", 1),
            ("association", 16),
            ("latency", 0),
            ("type", GPU_DATA_CACHE),
            ("sibling_map", 1),
        ]
    };
    let mut properties = vec![("cpu_cores_count", 0), ("cpu_core_id_base", 0)];
    properties.extend(gpu_properties(model, gpu));
    Node {
        gpu_id: 1001 + gpu,
        name: "simulated",
        properties,
        memory: memory_bank(
            CPU_VISIBLE_HEAP,
            model.vram_gib,
            4096,
            model.memory_clock_mhz,
        ),
        caches: [(1, 16), (2, 8192)].map(cache).into(),
    }
}

fn first_simd_id(gpu: u64) -> u64 {
    0x8000_1000 + gpu * 0x1000
}

fn gpu_properties(model: &Model, gpu: u64) -> Vec<(&'static str, u64)> {
    const AQL_DOORBELLS: u64 = 2 << 12;
    const SRAM_ECC: u64 = 1 << 26;
    const SVM: u64 = 1 << 27;
    const DEBUG_FIRMWARE: u64 = 1 << 29;
    let if_instinct = |value| if model.is_instinct { value } else { 0 };
    vec![
        ("simd_count", model.compute_units * model.simds_per_unit),
        ("simd_id_base", first_simd_id(gpu)),
        ("max_waves_per_simd", model.waves_per_simd),
        ("lds_size_in_kb", 64),
        ("gds_size_in_kb", 0),
        ("num_gws", 64),
        ("wave_front_size", model.wave_size),
        ("array_count", model.shader_arrays),
        ("simd_arrays_per_engine", model.arrays_per_engine),
        (
            "cu_per_simd_array",
            model.compute_units.div_ceil(model.shader_arrays),
        ),
        ("simd_per_cu", model.simds_per_unit),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", model.gfx_version),
        ("vendor_id", 0x1002),
        ("device_id", model.device_id),
        ("location_id", (0xc1 + gpu) << 8),
        ("domain", 0),
        ("drm_render_minor", FIRST_RENDER_MINOR + gpu),
        ("hive_id", if_instinct(77)),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", if_instinct(3)),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", model.clock_mhz),
        ("local_mem_size", 0),
        ("fw_version", model.firmware),
        (
            "capability",
            AQL_DOORBELLS | SVM | DEBUG_FIRMWARE | if_instinct(SRAM_ECC),
        ),
        ("debug_prop", 0),
        ("sdma_fw_version", 8),
        ("unique_id", 0x5130_0001 + gpu),
        ("num_xcc", model.dies),
    ]
}

fn write_numa_node(folder: &Folder, processors: &[Processor]) -> io::Result<()> {
    // ROCr reads a node's caches through these links.
    for Processor { number, .. } in processors {
        symlink(
            format!("/sys/devices/system/cpu/cpu{number}"),
            folder.entry(&format!("cpu{number}"))?,
        )?;
    }
    let range = |run: &[Processor]| match run {
        [first, .., last] => format!("{}-{}", first.number, last.number),
        _ => run[0].number.to_string(),
    };
    let ranges: Vec<_> = processors
        .chunk_by(|a, b| a.number + 1 == b.number)
        .map(range)
        .collect();
    folder.value("cpulist", ranges.join(","))
}

fn write_telemetry(device: &Folder, model: &Model, gpu: u64) -> io::Result<()> {
    const MILLION: u64 = 1_000_000;
    /// What the driver adds at full load.
    const BOOST_MHZ: u64 = 900;
    for name in ["gpu_busy_percent", "mem_busy_percent", "mem_info_vram_used"] {
        device.sensor(name, 0)?;
    }
    device.value("mem_info_vram_total", model.vram_gib << 30)?;

    let hwmon = device.at(format!("hwmon/hwmon{gpu}"));
    hwmon.value("name", "amdgpu")?;
    hwmon.sensor(model.power_file, model.idle_watts * MILLION)?;
    hwmon.value("power1_cap", model.cap_watts * MILLION)?;
    let labelled = [
        ("temp1", "edge", 35_000),
        ("temp2", "junction", 40_000),
        ("temp3", "mem", 38_000),
        ("freq1", "sclk", (model.clock_mhz - BOOST_MHZ) * MILLION),
        ("freq2", "mclk", model.memory_clock_mhz * MILLION),
    ];
    for (sensor, label, idle) in labelled {
        if label != "edge" || model.has_edge_sensor {
            hwmon.value(&format!("{sensor}_label"), label)?;
            hwmon.sensor(&format!("{sensor}_input"), idle)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;

    #[test]
    fn a_tree_is_written_once() {
        let root = tempfile::tempdir().unwrap();
        let processors = [0, 1, 2, 5].map(|number| Processor {
            number,
            apic_id: number,
        });
        let machine = Machine::new(&processors, 1, 1, Arch::Gfx90a.model());
        let root = create(root.path(), &machine).unwrap();
        assert_eq!(
            fs::read_to_string(root.join("sys/devices/system/node/node0/cpulist")).unwrap(),
            "0-2,5\n"
        );

        let render_node = root.join("dev/dri/renderD128");
        fs::remove_file(&render_node).unwrap();
        create(&root, &machine).unwrap();
        assert!(!render_node.exists());
    }
}
