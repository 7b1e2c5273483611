use rocsys_platform::telemetry::Gauges;

use crate::Machine;

fn open(machine: &Machine, hip: Option<&str>) -> Gauges {
    Gauges::open_under(machine.root(), &machine.agents(None, hip).unwrap())
}

/// One reading of the agents' gauges.
fn read(gauges: &mut Gauges) -> Vec<String> {
    let (list, mut lines) = (gauges.list().to_vec(), Vec::new());
    gauges.read(|index, value| {
        if let Some(agent) = list[index].agent {
            lines.push(format!(
                "{agent} {} {value} {}",
                list[index].name, list[index].unit
            ));
        }
    });
    lines
}

#[test]
fn load_is_the_busy_share_since_the_last_reading() {
    let machine = Machine::with_gpus(1);
    let stat = |cores: &str| {
        let text = format!("cpu  9 9 9 9\n{cores}\nintr{}\n", " 0".repeat(5000));
        machine.write("proc/stat", &text);
    };
    stat("cpu0 100 0 0 100\ncpu2 0 0 0 0\ncpu3 500 0 0 0\ncpu4 0 0 0 0");
    let mut gauges = open(&machine, None);
    assert!(read(&mut gauges).is_empty());
    stat("cpu0 104 0 1 105\ncpu2 1 1 1 0 0 1 1 1 7 7\ncpu4 0 0 0 6 4");
    assert_eq!(read(&mut gauges), ["0 Load 25 %", "1 Load 100 %"]);
    stat("cpu0 104 0 1 115\ncpu2 1 1 1 9 0 1 1 1 7 7\ncpu3 500 0 0 0");
    assert_eq!(read(&mut gauges), ["0 Load 0 %", "1 Load 0 %"]);
}

#[test]
fn frequency_is_the_mean_of_the_cores_that_tell_it() {
    let machine = Machine::with_gpus(1);
    for (core, khz) in [(2, "2000000\n"), (3, "<unknown>\n"), (5, "3001000\n")] {
        machine.write(
            &format!("sys/devices/system/cpu/cpu{core}/cpufreq/scaling_cur_freq"),
            khz,
        );
    }
    assert_eq!(read(&mut open(&machine, None)), ["1 Frequency 2500.5 MHz"]);
}

#[test]
fn a_visible_gpu_has_a_gauge_for_each_file_that_works() {
    let machine = Machine::with_gpus(2);
    let write = |file: &str, text: &str| {
        for minor in [128, 129] {
            machine.write(&format!("sys/class/drm/renderD{minor}/device/{file}"), text);
        }
    };
    write("gpu_busy_percent", "100\n");
    write("mem_info_vram_used", "68719476736\n");
    write("hwmon/hwmon7/power1_average/fails-to-read", "");
    write("hwmon/hwmon7/power1_input", "312500000\n");
    write("hwmon/hwmon7/temp2_input", "61500\n");
    write("hwmon/hwmon7/temp2_label", "junction\n");
    write("hwmon/hwmon7/temp3_input", "-2000\n");
    write("hwmon/hwmon7/freq1_input", "1700000000\n");
    write("hwmon/hwmon7/freq1_label", "sclk\n");

    let mut gauges = open(&machine, Some("1"));
    let expected = [
        "3 Busy 100 %",
        "3 VRAM used 68719476736 bytes",
        "3 Power 312.5 W",
        "3 Temperature (junction) 61.5 °C",
        "3 Temperature (3) -2 °C",
        "3 Clock (sclk) 1700 MHz",
    ];
    assert_eq!(read(&mut gauges), expected);
    write("gpu_busy_percent", "");
    assert_eq!(read(&mut gauges), expected[1..]);
    write("gpu_busy_percent", "7\n");
    assert_eq!(read(&mut gauges)[0], "3 Busy 7 %");
}

#[test]
fn the_process_gauges_follow_this_process() {
    let agents = rocsys_platform::cpu_agents();
    let mut gauges = Gauges::open(&agents);
    let mut value = |name: &str| {
        let wanted = gauges.list().iter().position(|gauge| gauge.name == name);
        let mut found = None;
        gauges.read(|index, value| found = found.or((Some(index) == wanted).then_some(value)));
        found.unwrap()
    };
    let (resident, faults) = (value("Resident memory"), value("Page faults"));
    let touched = std::hint::black_box(vec![1u8; 64 << 20]);
    assert!(value("Resident memory") > resident + 60e6);
    assert!(value("Virtual memory") > value("Resident memory"));
    assert!(value("Page faults") > faults);
    assert!(value("User time") + value("Kernel time") > 0.0);
    drop(touched);
    assert!(value("Peak memory") > value("Resident memory") + 50e6);

    let loads = Gauges::open_load_only(&agents);
    let names: Vec<_> = loads.list().iter().map(|gauge| &gauge.name).collect();
    assert_eq!(names, vec!["Load"; agents.len()]);
}
