//! Measures what sampling at 1 kHz adds to a CPU-bound thread's time, beside `perf record`.
//! Each figure is the median of ratios to an unsampled run, taken in turns.

#[path = "../tests/rig/mod.rs"]
mod rig;

use std::process::Command;

use rig::{Folder, Rights};

const ROUNDS: usize = 11;
const PERF: &str = "record -q -N -B -e task-clock -F 1000 -o perf.data";

/// The CPU time of the working thread, and that of the whole process. The latter has our
/// unwinding and the example's output in it, but nothing that `perf` does in its own process.
fn times(printed: &str) -> [f64; 2] {
    let (thread, process) = printed.trim().split_once(' ').unwrap();
    [thread, process].map(|time| time.parse().unwrap())
}

fn main() {
    let folder = Folder::new();
    for scenario in ["timed_shallow", "timed_deep"] {
        let ours = |setting, rights| folder.sample(scenario, setting, rights).0;
        let perf = |option| {
            folder.output(Command::new("perf").args(PERF.split(' ')).args([
                option,
                "./program",
                scenario,
            ]))
        };
        let ways: [(&str, &dyn Fn() -> String); 7] = [
            ("CPU time", &|| ours("cpu:1000", Rights::Own)),
            ("CPU time, unprivileged", &|| {
                ours("cpu:1000", Rights::Unprivileged)
            }),
            ("wall time", &|| ours("wall:1000", Rights::Own)),
            ("timers", &|| ours("cpu:1000", Rights::PerfDenied)),
            ("perf, no stacks", &|| perf("--no-inherit")),
            ("perf, dwarf", &|| perf("--call-graph=dwarf")),
            ("perf, dwarf,65528", &|| perf("--call-graph=dwarf,65528")),
        ];
        let round = |_| {
            let plain = times(&folder.output(Command::new("./program").arg(scenario)));
            ways.map(|(_, run)| times(&run()))
                .map(|sampled| [0, 1].map(|i| sampled[i] / plain[i]))
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        for (way, (name, _)) in ways.iter().enumerate() {
            let [thread, process] = [0, 1].map(|i| {
                let mut ratios: Vec<_> = rounds.iter().map(|round| round[way][i]).collect();
                ratios.sort_by(f64::total_cmp);
                (ratios[ROUNDS / 2] - 1.0) * 100.0
            });
            println!("{scenario:14} {name:24} thread {thread:+5.1}%  process {process:+5.1}%");
        }
    }
}
