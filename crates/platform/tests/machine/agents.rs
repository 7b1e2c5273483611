use rocsys_platform::{Agent, Gpu, cpu_agents_under};

use crate::{Machine, NODES};

fn cores(agents: &[Agent]) -> Vec<&[u32]> {
    let cpus = agents.iter().filter_map(Agent::cpu);
    cpus.map(|cpu| cpu.cores.as_slice()).collect()
}

/// The agents' numbers, in the order in which a runtime lists them.
fn listed(agents: &[Agent], place: fn(&Gpu) -> Option<u32>) -> Vec<u32> {
    let at = |index| {
        agents
            .iter()
            .find(|a| a.gpu().and_then(place) == Some(index))
    };
    (0..).map_while(at).map(|agent| agent.number).collect()
}

#[test]
fn gpus_are_numbered_on_from_the_last_cpu() {
    let agents = Machine::with_gpus(10).agents(None, None).unwrap();
    for (place, agent) in (0..).zip(&agents) {
        assert_eq!([agent.number, agent.node_id, agent.driver_node], [place; 3]);
    }
    assert_eq!(cores(&agents), [[0, 1, 4], [2, 3, 5]]);
    assert_eq!(agents[1].title(), "CPU 1");
    assert_eq!(agents[2].title(), "GPU 2 · gfx90a · HIP 0 · 0000:c1:00.0");
    let expected = Gpu {
        arch: "gfx90a".into(),
        pci: "0000:ca:00.0".into(),
        uuid: "GPU-fa90000000000000".into(),
        render_minor: 137,
        hsa_index: Some(9),
        hip_ordinal: Some(9),
        near_cpu: 1,
    };
    assert_eq!(agents[11].gpu(), Some(&expected));
}

#[test]
fn a_cpu_listed_after_a_gpu_still_comes_first() {
    let machine = Machine::with_gpus(1);
    machine.write(
        &format!("{NODES}/3/properties"),
        "cpu_cores_count 2\ncpu_core_id_base 32\n",
    );
    let agents = machine.agents(None, None).unwrap();
    let numbers: Vec<_> = agents.iter().map(|a| (a.number, a.driver_node)).collect();
    assert_eq!(numbers, [(0, 0), (1, 1), (2, 3), (3, 2)]);
    assert_eq!(cores(&agents)[2], [32, 33]);
}

#[test]
fn visibility_changes_the_ordinals_alone() {
    let machine = Machine::with_gpus(4);
    let all: &[u32] = &[2, 3, 4, 5];
    for (rocr, hip, hsa_list, hip_list) in [
        (None, Some("2,0,2,1"), all, &[4, 2, 3][..]),
        (None, Some("1, 2"), all, &[3]),
        (None, Some("GPU-fa3,01"), all, &[5]),
        (None, Some("-1"), all, &[]),
        (None, Some(""), all, &[]),
        (Some("3,1"), Some("1"), &[5, 3], &[3]),
        (Some("3,1"), Some("2,0"), &[5, 3], &[]),
        (Some(" 2 , 0x1,2,0"), None, &[4, 3], &[4, 3]),
        (Some("gpu-FA1,GPU-fa,0"), None, &[3], &[3]),
        (Some("0,4,1"), None, &[2], &[2]),
        (Some(""), None, &[], &[]),
    ] {
        let agents = machine.agents(rocr, hip).unwrap();
        assert_eq!(listed(&agents, |gpu| gpu.hsa_index), hsa_list, "{rocr:?}");
        assert_eq!(listed(&agents, |gpu| gpu.hip_ordinal), hip_list, "{hip:?}");
        assert_eq!((agents[5].number, agents[5].driver_node), (5, 5));
    }
    let hidden = &machine.agents(Some("1"), None).unwrap()[2];
    assert_eq!(hidden.title(), "GPU 2 · gfx90a · 0000:c1:00.0");
}

#[test]
fn gpus_that_the_process_may_not_open_are_not_counted() {
    let machine = Machine::with_gpus(4);
    machine.remove("dev/dri/renderD128");
    machine.remove(&format!("{NODES}/4/properties"));
    let agents = machine.agents(Some("1"), None).unwrap();
    let numbers = |a: &Agent| {
        (
            a.number,
            a.node_id,
            a.driver_node,
            a.gpu().unwrap().hip_ordinal,
        )
    };
    let gpus: Vec<_> = agents[2..].iter().map(numbers).collect();
    assert_eq!(gpus, [(2, 3, 2, None), (3, 5, 3, Some(0))]);
}

#[test]
fn the_error_says_why_there_is_no_gpu() {
    let why = |machine: Machine| machine.agents(None, None).unwrap_err().to_string();
    assert!(why(Machine::empty()).contains("driver is not loaded"));
    assert!(why(Machine::with_gpus(0)).contains("found no GPU"));
    let container = Machine::with_gpus(1);
    container.remove("dev/dri/renderD128");
    let message = why(container);
    assert!(message.contains("renderD128") && message.contains("--device /dev/dri"));
}

#[test]
fn cpu_agents_need_no_driver() {
    let agents = cpu_agents_under(Machine::with_gpus(0).root());
    assert_eq!(cores(&agents), [[0, 1, 4], [2, 3, 5]]);
    assert_eq!((agents[1].number, agents[1].node_id), (1, 2));

    let without_numa = Machine::empty();
    without_numa.write("sys/devices/system/cpu/online", "0-2\n");
    assert_eq!(cores(&cpu_agents_under(without_numa.root())), [[0, 1, 2]]);
}
