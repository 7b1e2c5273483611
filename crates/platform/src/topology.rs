//! Finds the agents in the amdgpu driver's topology, by the rules that ROCr follows.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Agent, AgentKind, Cpu, Gpu, Visibility, sysfs};

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

/// Why this process has no GPU.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no AMD GPU: the amdgpu driver is not loaded (/sys/class/kfd is missing)")]
    NoDriver,
    #[error("the amdgpu driver is loaded, but it found no GPU that can compute")]
    NoGpu,
    #[error("{} cannot be used: {cause}{}", path.display(), remedy(cause))]
    Unusable { path: PathBuf, cause: io::Error },
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EACCES) => "; join the group that owns it, usually render or video",
        Some(libc::EPERM) => "; this job or container was given no GPU",
        Some(libc::ENOENT) => "; a container needs --device /dev/kfd --device /dev/dri",
        _ => "",
    }
}

fn unusable(path: PathBuf) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Unusable { path, cause }
}

/// The CPUs and then the GPUs that this process may open, hidden ones included. An agent's
/// `number` is its place in the list.
pub fn agents() -> Result<Vec<Agent>, Error> {
    agents_under(Path::new("/"), &Visibility::from_environment())
}

/// The CPU agents of a machine with no GPU: one for each NUMA node that has cores.
pub fn cpu_agents() -> Vec<Agent> {
    cpu_agents_under(Path::new("/"))
}

/// Whether this process may use `/dev/kfd`, without which ROCr sees none of the [`agents`].
pub fn check_kfd_access() -> Result<(), Error> {
    // Opening the device would register this process with the driver.
    // SAFETY: the path is a C string that outlives the call.
    match unsafe { libc::access(c"/dev/kfd".as_ptr(), libc::R_OK | libc::W_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()).map_err(unusable("/dev/kfd".into())),
    }
}

/// As [`cpu_agents`], with `root` in place of `/`.
pub fn cpu_agents_under(root: &Path) -> Vec<Agent> {
    let system = root.join("sys/devices/system");
    let nodes = sysfs::numbered(&system.join("node"), "node", "").unwrap_or_default();
    let mut nodes: Vec<_> = (nodes.into_iter())
        .map(|(id, folder)| (id, sysfs::core_list(&folder.join("cpulist"))))
        .filter(|(_, cores)| !cores.is_empty())
        .collect();
    if nodes.is_empty() {
        nodes.push((0, sysfs::core_list(&system.join("cpu/online"))));
    }
    let agent = |(number, (node_id, cores))| Agent {
        number,
        node_id,
        driver_node: number,
        kind: AgentKind::Cpu(Cpu { cores }),
    };
    (0..).zip(nodes).map(agent).collect()
}

/// As [`agents`], with `root` in place of `/`.
pub fn agents_under(root: &Path, visibility: &Visibility) -> Result<Vec<Agent>, Error> {
    let folders = match sysfs::numbered(&root.join(NODES), "", "") {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Err(Error::NoDriver),
        folders => folders.map_err(unusable(root.join(NODES)))?,
    };
    let (mut nodes, mut first_refusal) = (Vec::new(), None);
    for (id, folder) in folders {
        match Node::open(root, id, nodes.len() as u32, folder) {
            Ok(node) => nodes.push(node),
            Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
        }
    }
    let cpus: Vec<_> = nodes.iter().filter(|node| node.is_cpu()).collect();
    let gpus: Vec<_> = nodes.iter().filter(|node| node.is_gpu()).collect();
    if gpus.is_empty() {
        return Err(first_refusal.unwrap_or(Error::NoGpu));
    }

    let kinds = describe_cpus(root, &cpus).chain(describe_gpus(&gpus, &cpus, visibility));
    let agent = |(number, (node, kind)): (u32, (&&Node, _))| Agent {
        number,
        node_id: node.id,
        driver_node: node.driver_node,
        kind,
    };
    Ok((0..)
        .zip(cpus.iter().chain(&gpus).zip(kinds))
        .map(agent)
        .collect())
}

/// The driver makes a CPU node of each NUMA node that has cores, in order. Its own account of the
/// cores is a range of APIC ids, which serves only where the two lists do not pair up.
fn describe_cpus(root: &Path, cpus: &[&Node]) -> impl Iterator<Item = AgentKind> {
    let mut kinds: Vec<_> = cpu_agents_under(root).into_iter().map(|a| a.kind).collect();
    if kinds.len() != cpus.len() {
        let by_range = |node: &&Node| {
            let first = node.property("cpu_core_id_base") as u32;
            let cores = (first..).take(node.property("cpu_cores_count") as usize);
            AgentKind::Cpu(Cpu {
                cores: cores.collect(),
            })
        };
        kinds = cpus.iter().map(by_range).collect();
    }
    kinds.into_iter()
}

fn describe_gpus(gpus: &[&Node], cpus: &[&Node], visibility: &Visibility) -> Vec<AgentKind> {
    let uuids: Vec<_> = gpus.iter().map(|node| node.uuid()).collect();
    let (hsa, hip) = visibility.orders(&uuids.iter().map(String::as_str).collect::<Vec<_>>());
    let describe = |(index, (node, uuid)): (usize, (&&Node, _))| {
        let place_in = |order: &[usize]| Some(order.iter().position(|gpu| *gpu == index)? as u32);
        AgentKind::Gpu(Gpu {
            arch: node.arch(),
            pci: node.pci(),
            uuid,
            render_minor: node.render_minor(),
            hsa_index: place_in(&hsa),
            hip_ordinal: place_in(&hip),
            near_cpu: node.nearest(cpus),
        })
    };
    gpus.iter().zip(uuids).enumerate().map(describe).collect()
}

/// A node of the topology that this process may use.
struct Node {
    id: u32,
    driver_node: u32,
    folder: PathBuf,
    properties: String,
}

impl Node {
    /// A device cgroup refuses the properties; a container may instead lack the render device.
    fn open(root: &Path, id: u32, driver_node: u32, folder: PathBuf) -> Result<Self, Error> {
        let path = folder.join("properties");
        let properties = fs::read_to_string(&path).map_err(unusable(path))?;
        let node = Self {
            id,
            driver_node,
            folder,
            properties,
        };
        if node.is_gpu() {
            let device = root.join(format!("dev/dri/renderD{}", node.render_minor()));
            let opened = fs::File::options().read(true).write(true).open(&device);
            opened.map_err(unusable(device))?;
        }
        Ok(node)
    }

    fn property(&self, name: &str) -> u64 {
        sysfs::field(&self.properties, name).unwrap_or(0)
    }

    fn is_cpu(&self) -> bool {
        self.property("cpu_cores_count") > 0
    }

    fn is_gpu(&self) -> bool {
        !self.is_cpu() && self.property("simd_count") > 0
    }

    fn render_minor(&self) -> u32 {
        self.property("drm_render_minor") as u32
    }

    fn arch(&self) -> String {
        match self.property("gfx_target_version") {
            0 => "unknown".into(),
            v => format!("gfx{}{:x}{:x}", v / 10_000, v / 100 % 100, v % 100),
        }
    }

    fn pci(&self) -> String {
        let (domain, location) = (self.property("domain"), self.property("location_id"));
        let (bus, device, function) = (location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
        format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")
    }

    fn uuid(&self) -> String {
        match self.property("unique_id") {
            0 => "GPU-XX".into(),
            id => format!("GPU-{id:016x}"),
        }
    }

    /// The place in `cpus` of the one at the end of this node's lightest link.
    fn nearest(&self, cpus: &[&Node]) -> u32 {
        let to_cpu = |(_, link): (u32, PathBuf)| {
            let link = fs::read_to_string(link.join("properties")).ok()?;
            let target = sysfs::field(&link, "node_to")?;
            let cpu = cpus.iter().position(|cpu| u64::from(cpu.id) == target)?;
            Some((sysfs::field(&link, "weight"), cpu as u32))
        };
        let links = sysfs::numbered(&self.folder.join("io_links"), "", "").unwrap_or_default();
        links
            .into_iter()
            .filter_map(to_cpu)
            .min()
            .map_or(0, |(_, cpu)| cpu)
    }
}
