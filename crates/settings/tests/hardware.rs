//! The settings of hardware counters, PC sampling and thread trace.

use std::time::Duration;

use rocsys_settings::{PcInterval, Settings};

fn load(flags: &[(&str, &str)]) -> Result<Settings, String> {
    let flags: Vec<_> = flags.iter().map(|&(k, v)| (k, v.to_owned())).collect();
    Settings::load_from(&flags, []).map_err(|error| error.to_string())
}

#[test]
fn a_filter_takes_names_templates_and_symbols() {
    let settings = load(&[("kernel_filter", "Gemm<float,4>, scan, _Z3add*")]).unwrap();
    let takes = |name, symbol| settings.kernel_filter.takes(name, symbol);
    assert!(takes("gemm<float, 4>", "") && takes("scan<int>", "") && takes("add", "_Z3addPf"));
    assert!(!takes("gemm<float, 8>", "") && !takes("rescan", "_Z6rescanv"));
}

#[test]
fn an_interval_is_a_time_or_cycles() {
    let interval = |text| load(&[("pc_sampling_interval", text)]).map(|s| s.pc_sampling_interval);
    let time = PcInterval::Time(Duration::from_micros(500));
    assert_eq!(interval("0.5 ms"), Ok(Some(time)));
    assert_eq!(interval("4096 Cycles"), Ok(Some(PcInterval::Cycles(4096))));
    assert!(interval("4096").unwrap_err().contains("65536 cycles"));
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let refusals: [(&[_], _); 6] = [
        (&[("sources", "+counters")], "names in the setting counters"),
        (&[("counters", "SQ_WAVES")], "+counters"),
        (&[("sources", "+att")], "kernel_filter"),
        (&[("sources", "+att,+pc-sampling")], "a run of its own"),
        (&[("sources", "att"), ("kernel_filter", "*")], "kernel in"),
        (&[("kernel_filter", "gemm<float")], "brackets"),
    ];
    for (flags, cause) in refusals {
        let error = load(flags).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
