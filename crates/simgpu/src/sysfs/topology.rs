//! Reads the GPUs from the tree, so that the driver agrees with a tree that was edited.

use std::fs;
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub node: u32,
    /// KFD's `gpu_id`, by which ioctls name the GPU.
    pub id: u32,
    pub render_minor: u32,
    pub device_id: u32,
    pub gfx_version: u32,
    pub vram_bytes: u64,
}

/// The GPUs in the order of their nodes. Nodes that cannot be read are left out, as ROCr does.
pub fn gpus(root: &Path) -> Vec<Gpu> {
    let nodes = fs::read_dir(root.join("sys/devices/virtual/kfd/kfd/topology/nodes"));
    let nodes = nodes.into_iter().flatten().flatten();
    let mut gpus: Vec<_> = nodes.filter_map(|node| read_gpu(&node.path())).collect();
    gpus.sort_by_key(|gpu| gpu.node);
    gpus
}

fn read_gpu(node: &Path) -> Option<Gpu> {
    let read = |file| fs::read_to_string(node.join(file)).ok();
    let id = read("gpu_id")?.trim().parse().ok().filter(|&id| id != 0)?;
    let properties = read("properties")?;
    Some(Gpu {
        node: node.file_name()?.to_str()?.parse().ok()?,
        id,
        render_minor: property(&properties, "drm_render_minor")?,
        device_id: property(&properties, "device_id")?,
        gfx_version: property(&properties, "gfx_target_version")?,
        vram_bytes: property(&read("mem_banks/0/properties")?, "size_in_bytes")?,
    })
}

fn property<T: std::str::FromStr>(properties: &str, name: &str) -> Option<T> {
    let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
    pairs.find(|(key, _)| *key == name)?.1.trim().parse().ok()
}

#[cfg(test)]
impl Gpu {
    pub fn example() -> Self {
        Self {
            node: 2,
            id: 1001,
            render_minor: 128,
            device_id: 0x740f,
            gfx_version: 90010,
            vram_bytes: 1 << 20,
        }
    }
}
