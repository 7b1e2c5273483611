//! A GPU's gauges, from amdgpu's text files. Which of them exist varies with the model.

use std::fs;
use std::path::Path;

use super::Gauges;
use super::live_file::LiveFile;
use crate::{Gpu, sysfs};

const DEVICE_FILES: &[(&str, &str, &str)] = &[
    ("gpu_busy_percent", "Busy", "%"),
    ("mem_busy_percent", "Memory busy", "%"),
    ("mem_info_vram_used", "VRAM used", "bytes"),
];

/// The files' prefix, the gauges' name and unit, and how many of the file's units make one.
const LABELLED_SENSORS: &[(&str, &str, &str, f64)] = &[
    ("temp", "Temperature", "°C", 1e3),
    ("freq", "Clock", "MHz", 1e6),
];

pub fn add(gauges: &mut Gauges, root: &Path, agent: u32, gpu: &Gpu) {
    let mut add = |file: Option<LiveFile>, name: &str, unit, divisor: f64| {
        if let Some(mut file) = file {
            gauges.add(agent, name, unit, move || Some(file.number()? / divisor));
        }
    };
    let device = root.join(format!("sys/class/drm/renderD{}/device", gpu.render_minor));
    for (file, name, unit) in DEVICE_FILES {
        add(LiveFile::open_number(&device.join(file)), name, *unit, 1.0);
    }

    let monitors = sysfs::numbered(&device.join("hwmon"), "hwmon", "").unwrap_or_default();
    let Some((_, hwmon)) = monitors.first() else {
        return;
    };
    let open = |file: &str| LiveFile::open_number(&hwmon.join(file));
    let power = open("power1_average").or_else(|| open("power1_input"));
    add(power, "Power", "W", 1e6);
    for (prefix, name, unit, divisor) in LABELLED_SENSORS {
        for (number, input) in sysfs::numbered(hwmon, prefix, "_input").unwrap_or_default() {
            let label = fs::read_to_string(hwmon.join(format!("{prefix}{number}_label")));
            let label = label.unwrap_or_else(|_| number.to_string());
            let name = format!("{name} ({})", label.trim());
            add(LiveFile::open_number(&input), &name, unit, *divisor);
        }
    }
}
