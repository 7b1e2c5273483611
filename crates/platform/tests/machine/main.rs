//! Agents and gauges, read from a made-up machine in a temporary folder.

mod agents;
mod telemetry;

use std::fs;
use std::path::Path;

use rocsys_platform::{Agent, Error, Visibility};

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

struct Machine(tempfile::TempDir);

impl Machine {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Two CPUs whose hardware threads interleave, a NUMA node of memory alone, and the GPUs.
    fn with_gpus(count: u32) -> Self {
        let machine = Self::empty();
        for (node, cores) in [(0, "0-1,4\n"), (1, "\n"), (2, "2-3,5\n")] {
            machine.write(
                &format!("sys/devices/system/node/node{node}/cpulist"),
                cores,
            );
        }
        for node in 0..2 {
            let properties = format!(
                "cpu_cores_count 3\nsimd_count 0\ncpu_core_id_base {}\n",
                node * 16
            );
            machine.write(&format!("{NODES}/{node}/properties"), &properties);
        }
        for gpu in 0..count {
            let (folder, minor) = (format!("{NODES}/{}", gpu + 2), 128 + gpu);
            let properties = format!(
                "cpu_cores_count 0\nsimd_count 440\ngfx_target_version 90010\ndomain 0\n\
                 location_id {}\ndrm_render_minor {minor}\nunique_id {}\n",
                (0xc1 + gpu) << 8,
                0xfa00_0000_0000_0000 + (u64::from(gpu) << 52),
            );
            machine.write(&format!("{folder}/properties"), &properties);
            for (link, (to, weight)) in [(2, 15), (1 - gpu % 2, 52), (gpu % 2, 20)]
                .iter()
                .enumerate()
            {
                let properties = format!("node_to {to}\nweight {weight}\n");
                machine.write(&format!("{folder}/io_links/{link}/properties"), &properties);
            }
            machine.write(&format!("dev/dri/renderD{minor}"), "");
        }
        machine
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.root().join(path)).unwrap();
    }

    fn agents(&self, rocr: Option<&str>, hip: Option<&str>) -> Result<Vec<Agent>, Error> {
        let (rocr, hip) = (rocr.map(Into::into), hip.map(Into::into));
        rocsys_platform::agents_under(self.root(), &Visibility { rocr, hip })
    }
}
