//! The simulated machine's nodes and links. CPU nodes are numbered first, then GPUs.

use crate::arch::Model;

/// One of the real machine's CPUs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Processor {
    pub number: u64,
    pub apic_id: u64,
}

pub fn processors(cpuinfo: &str) -> Vec<Processor> {
    let processor = |block: &str| {
        let field = |name| {
            let mut fields = block.lines().filter_map(|line| line.split_once(':'));
            fields
                .find(|(key, _)| key.trim() == name)?
                .1
                .trim()
                .parse()
                .ok()
        };
        let number = field("processor")?;
        Some(Processor {
            number,
            apic_id: field("apicid").unwrap_or(number),
        })
    };
    cpuinfo.split("\n\n").filter_map(processor).collect()
}

/// The values are KFD's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bus {
    Socket = 1,
    Pcie = 2,
    Xgmi = 11,
}

#[derive(Debug, PartialEq)]
pub struct Link {
    pub to: u64,
    pub bus: Bus,
    pub weight: u64,
    /// Whether it passes through no other node.
    pub is_direct: bool,
}

pub struct Machine {
    pub cpu_nodes: Vec<Vec<Processor>>,
    pub gpus: u64,
    pub model: &'static Model,
}

impl Machine {
    /// Nodes share a processor if there are too few: ROCr takes a node without one for no CPU.
    pub fn new(processors: &[Processor], cpu_nodes: u64, gpus: u64, model: &'static Model) -> Self {
        let first = |node| processors.len() * node as usize / cpu_nodes as usize;
        let share = |node| processors[first(node)..first(node + 1).max(first(node) + 1)].to_vec();
        Self {
            cpu_nodes: (0..cpu_nodes).map(share).collect(),
            gpus,
            model,
        }
    }

    pub fn gpu_node(&self, gpu: u64) -> u64 {
        self.cpu_nodes.len() as u64 + gpu
    }

    /// The CPU node that `node` is, or is attached to.
    pub fn socket(&self, node: u64) -> u64 {
        let cpus = self.cpu_nodes.len() as u64;
        node.checked_sub(cpus)
            .map_or(node, |gpu| gpu * cpus / self.gpus)
    }

    pub fn links(&self, from: u64) -> Vec<Link> {
        const PCIE_WEIGHT: u64 = 20;
        const SOCKET_WEIGHT: u64 = 32;
        const XGMI_WEIGHT: u64 = 15;
        let link = |to| {
            let gpus = [from, to]
                .iter()
                .filter(|&&node| node >= self.gpu_node(0))
                .count() as u64;
            let crossings = u64::from(self.socket(from) != self.socket(to));
            let (bus, weight, is_direct) = match gpus {
                0 => (Bus::Socket, SOCKET_WEIGHT, true),
                2 if self.model.is_instinct => (Bus::Xgmi, XGMI_WEIGHT, true),
                _ => (
                    Bus::Pcie,
                    gpus * PCIE_WEIGHT + crossings * SOCKET_WEIGHT,
                    gpus + crossings == 1,
                ),
            };
            Link {
                to,
                bus,
                weight,
                is_direct,
            }
        };
        (0..self.gpu_node(self.gpus))
            .filter(|&to| to != from)
            .map(link)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::Arch;

    fn machine(processors: u64, cpu_nodes: u64, gpus: u64, arch: Arch) -> Machine {
        let processors: Vec<_> = (0..processors)
            .map(|number| Processor { number, apic_id: 0 })
            .collect();
        Machine::new(&processors, cpu_nodes, gpus, arch.model())
    }

    #[test]
    fn reads_cpuinfo() {
        let found = processors(
            "processor\t: 0\napicid\t\t: 0\n\nprocessor\t: 1\napicid\t\t: 2\ninitial apicid\t: 9\n\n",
        );
        assert_eq!(
            found,
            [
                Processor {
                    number: 0,
                    apic_id: 0
                },
                Processor {
                    number: 1,
                    apic_id: 2
                }
            ]
        );
    }

    #[test]
    fn every_cpu_node_gets_processors() {
        let numbers = |processors, nodes| -> Vec<Vec<u64>> {
            let nodes = machine(processors, nodes, 0, Arch::Gfx90a).cpu_nodes;
            nodes
                .iter()
                .map(|node| node.iter().map(|cpu| cpu.number).collect())
                .collect()
        };
        assert_eq!(numbers(5, 2), [vec![0, 1], vec![2, 3, 4]]);
        assert_eq!(numbers(2, 4), [[0], [0], [1], [1]]);
    }

    #[test]
    fn a_gpu_is_nearest_to_its_own_socket() {
        let links = |arch| -> Vec<_> {
            let links = machine(2, 2, 4, arch).links(4);
            links
                .iter()
                .map(|link| (link.to, link.weight, link.is_direct))
                .collect()
        };
        assert_eq!(
            links(Arch::Gfx90a),
            [
                (0, 52, false),
                (1, 20, true),
                (2, 15, true),
                (3, 15, true),
                (5, 15, true)
            ]
        );
        assert_eq!(
            links(Arch::Gfx1030),
            [
                (0, 52, false),
                (1, 20, true),
                (2, 72, false),
                (3, 72, false),
                (5, 40, false)
            ]
        );
    }
}
