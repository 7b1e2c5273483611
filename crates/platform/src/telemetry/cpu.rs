//! The load and the frequency of each CPU agent.

use std::collections::HashMap;
use std::path::Path;

use super::Gauges;
use super::live_file::LiveFile;
use crate::{Agent, Cpu};

/// A file for each of several hundred cores would use up the program's descriptors.
const CORES_SAMPLED: usize = 4;

#[derive(Clone, Copy, Default)]
struct Ticks {
    busy: u64,
    idle: u64,
}

/// Each core's ticks since boot, from the text of `/proc/stat`.
fn core_ticks(stat: &str) -> impl Iterator<Item = (u32, Ticks)> {
    let lines = stat.lines().map_while(|line| line.strip_prefix("cpu"));
    lines.filter_map(|line| {
        let (core, columns) = line.split_once(' ')?;
        let mut columns = columns.split_ascii_whitespace().flat_map(str::parse::<u64>);
        // The two guest columns that follow are already counted in `user` and `nice`.
        let [user, nice, system, idle, iowait, irq, softirq, steal] =
            std::array::from_fn(|_| columns.next().unwrap_or(0));
        let busy = user + nice + system + irq + softirq + steal;
        Some((
            core.parse().ok()?,
            Ticks {
                busy,
                idle: idle + iowait,
            },
        ))
    })
}

pub fn add_loads(gauges: &mut Gauges, root: &Path, agents: &[Agent]) {
    let Some(mut stat) = LiveFile::open(&root.join("proc/stat")) else {
        return;
    };
    let mut before: HashMap<_, _> = core_ticks(stat.text().unwrap_or_default()).collect();
    let loads: Vec<_> = (agents.iter())
        .filter_map(|agent| Some((agent.number, agent.cpu()?.cores.clone())))
        .filter(|(_, cores)| cores.iter().any(|core| before.contains_key(core)))
        .map(|(agent, cores)| (gauges.declare(Some(agent), "Load", "%"), cores))
        .collect();

    let mut now = HashMap::new();
    gauges.sensors.push(Box::new(move |report| {
        let Some(text) = stat.text() else { return };
        now.clear();
        now.extend(core_ticks(text));
        for (index, cores) in &loads {
            let (mut busy, mut idle) = (0, 0);
            // Core by core, because a core that is offline has no line.
            for (now, before) in cores.iter().filter_map(|c| now.get(c).zip(before.get(c))) {
                busy += now.busy.saturating_sub(before.busy);
                idle += now.idle.saturating_sub(before.idle);
            }
            if busy + idle > 0 {
                report(*index, 100.0 * busy as f64 / (busy + idle) as f64);
            }
        }
        std::mem::swap(&mut before, &mut now);
    }));
}

/// The mean frequency of a few cores, spread over the agent.
pub fn add_frequency(gauges: &mut Gauges, root: &Path, agent: u32, cpu: &Cpu) {
    let open = |core| {
        let path = format!("sys/devices/system/cpu/cpu{core}/cpufreq/scaling_cur_freq");
        LiveFile::open_number(&root.join(path))
    };
    let step = cpu.cores.len().div_ceil(CORES_SAMPLED).max(1);
    let mut files: Vec<_> = cpu.cores.iter().step_by(step).filter_map(open).collect();
    if !files.is_empty() {
        gauges.add(agent, "Frequency", "MHz", move || {
            let readings = files.iter_mut().filter_map(LiveFile::number);
            let (count, khz) = readings.fold((0.0, 0.0), |(n, sum), khz| (n + 1.0, sum + khz));
            (count > 0.0).then(|| khz / count / 1e3)
        });
    }
}
