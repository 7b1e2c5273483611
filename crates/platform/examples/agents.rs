//! Prints this machine's agents, and one reading of each gauge.

use std::time::Duration;

use rocsys_platform::telemetry::Gauges;

fn main() {
    let agents = rocsys_platform::agents().unwrap_or_else(|why| {
        eprintln!("{why}");
        rocsys_platform::cpu_agents()
    });
    for agent in &agents {
        println!("{}", agent.title());
    }
    let mut gauges = Gauges::open(&agents);
    let list = gauges.list().to_vec();
    std::thread::sleep(Duration::from_millis(50));
    gauges.read(|index, value| {
        let gauge = &list[index];
        let owner = gauge
            .agent
            .map_or("process".into(), |n| format!("agent {n}"));
        println!("{owner}: {} = {value} {}", gauge.name, gauge.unit);
    });
}
