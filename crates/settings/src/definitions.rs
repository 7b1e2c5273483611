//! The table of settings. A new setting is one more entry at the end of this file.

use std::path::PathBuf;
use std::time::Duration;

use crate::{
    Backends, CounterScope, ENABLE_VARIABLE, KeepLast, KernelFilter, OutputPattern, PcInterval,
    PcMethod, Ranks, Sources, values, words,
};

/// What the command, the loader and the manual know of one setting.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// The key in the file, such as `piece_size`.
    pub name: &'static str,
    /// What the value is called in a usage line, such as `SIZE`.
    pub value_name: &'static str,
    /// The default as a user would type it; empty where there is none.
    pub default: &'static str,
    pub help: &'static str,
    pub(crate) apply: fn(&mut Settings, &str) -> Result<(), String>,
}

const SWITCH: &str = "on|off";

impl Definition {
    /// The long flag without its dashes, such as `piece-size`.
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    /// The environment variable, such as `ROCSYS_PERFETTO_PIECE_SIZE`.
    pub fn variable(&self) -> String {
        format!("{ENABLE_VARIABLE}_{}", self.name.to_uppercase())
    }

    /// Whether the setting is on or off, so that its flag alone can mean `on`.
    pub fn is_switch(&self) -> bool {
        self.value_name == SWITCH
    }
}

/// How the tracer reaches ROCm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Auto,
    Direct,
    Rocprofiler,
}

impl Route {
    fn parse(text: &str) -> Result<Self, String> {
        words::choose(
            text,
            &[
                ("auto", Self::Auto),
                ("direct", Self::Direct),
                ("rocprofiler", Self::Rocprofiler),
            ],
        )
    }
}

/// What source `sample` takes its rate from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleClock {
    Cpu,
    Wall,
}

impl SampleClock {
    fn parse(text: &str) -> Result<Self, String> {
        words::choose(text, &[("cpu", Self::Cpu), ("wall", Self::Wall)])
    }
}

macro_rules! settings {
    ($(
        $name:ident: $type:ty {
            value: $value_name:expr,
            default: $default:expr,
            parse: $parse:expr,
            help: $help:literal,
        }
    )*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(#[doc = $help] pub $name: $type,)*
            /// Where `rocsys-perfetto run` hears from the processes that it started.
            pub run_dir: Option<PathBuf>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($name: $parse($default).expect("every default is valid"),)*
                    run_dir: None,
                }
            }
        }

        pub const DEFINITIONS: &[Definition] = &[$(Definition {
            name: stringify!($name),
            value_name: $value_name,
            default: $default,
            help: $help,
            apply: |settings, text| $parse(text).map(|value| settings.$name = value),
        }),*];
    };
}

settings! {
    output: OutputPattern {
        value: "PATH",
        default: crate::output::DEFAULT_NAME,
        parse: OutputPattern::parse,
        help: "The trace file, or a folder for it. Takes placeholders such as %rank%",
    }
    sources: Sources {
        value: "LIST",
        default: "default",
        parse: Sources::parse,
        help: "What to record: a list of sources, or +name and -name to change the default list",
    }
    route: Route {
        value: "auto|direct|rocprofiler",
        default: "auto",
        parse: Route::parse,
        help: "How the tracer reaches ROCm",
    }
    backend: Backends {
        value: "LIST",
        default: "file",
        parse: Backends::parse,
        help: "Where events go: file, system (a running traced), inprocess, or several",
    }
    trace_config: Option<PathBuf> {
        value: "FILE",
        default: "",
        parse: |text| values::optional(text, values::path),
        help: "The Perfetto TraceConfig of backend inprocess, as text or binary",
    }
    keep_last: Option<KeepLast> {
        value: "TIME|SIZE",
        default: "",
        parse: |text| values::optional(text, KeepLast::parse),
        help: "Flight recorder: keep only this much, and write it at the end or on a snapshot",
    }
    paused: bool {
        value: SWITCH,
        default: "off",
        parse: values::switch,
        help: "Record nothing until the program or the command control starts it",
    }
    delay: Duration {
        value: "TIME",
        default: "0 s",
        parse: |text| values::time(text, "0 s"),
        help: "The pause before each window of recording",
    }
    duration: Option<Duration> {
        value: "TIME",
        default: "",
        parse: |text| values::optional(text, |text| values::time(text, "1 ms")),
        help: "The length of a window of recording; by default, until the end",
    }
    repeat: u64 {
        value: "COUNT",
        default: "1",
        parse: values::count_or_zero,
        help: "How many windows to record; 0 is for ever",
    }
    ranks: Ranks {
        value: "LIST",
        default: "all",
        parse: Ranks::parse,
        help: "The ranks that record, such as 0-3,8, or all or none",
    }
    control: bool {
        value: SWITCH,
        default: "on",
        parse: values::switch,
        help: "Let the process's owner start, stop and snapshot it with the command control",
    }
    compress: bool {
        value: SWITCH,
        default: "on",
        parse: values::switch,
        help: "Deflate the trace as it is written",
    }
    piece_size: u64 {
        value: "SIZE",
        default: "512 MB",
        parse: |text| values::size(text, "64 KB"),
        help: "Continue in a new file after about this much uncompressed data (at least 64 KB)",
    }
    telemetry_period: Duration {
        value: "TIME",
        default: "50 ms",
        parse: |text| values::time(text, "1 ms"),
        help: "The time between readings of load, power, clocks and memory (at least 1 ms)",
    }
    sample_clock: SampleClock {
        value: "cpu|wall",
        default: "cpu",
        parse: SampleClock::parse,
        help: "Whether source sample follows CPU time, or shows waiting threads too",
    }
    sample_frequency: u64 {
        value: "HZ",
        default: "1000",
        parse: |text| values::frequency(text, 10_000),
        help: "Samples a second of each thread, for source sample (at most 10000)",
    }
    callchain_event: String {
        value: "EVENT",
        default: "cycles",
        parse: values::text,
        help: "The perf event of source callchain, such as cache-misses or page-faults",
    }
    callchain_period: Option<u64> {
        value: "COUNT",
        default: "",
        parse: |text| values::optional(text, values::count),
        help: "Events between two samples of source callchain; by default, one that suits the event",
    }
    uncontended_locks: bool {
        value: SWITCH,
        default: "off",
        parse: values::switch,
        help: "Have source lock record every lock and unlock, not only the waits",
    }
    mpi_pvars: Vec<String> {
        value: "LIST",
        default: "",
        parse: values::list,
        help: "The variables of source mpi-pvar: names, or patterns with * and ?",
    }
    counters: Vec<String> {
        value: "LIST",
        default: "",
        parse: values::list,
        help: "The hardware counters of source counters, such as SQ_WAVES; doctor --counters lists them",
    }
    counter_scope: CounterScope {
        value: "kernel|device",
        default: "kernel",
        parse: CounterScope::parse,
        help: "Whether counters are read for each kernel, or for the whole GPU over time",
    }
    counter_period: Duration {
        value: "TIME",
        default: "10 ms",
        parse: |text| values::time(text, "1 ms"),
        help: "The time that one reading covers in scope device (at least 1 ms)",
    }
    kernel_filter: KernelFilter {
        value: "LIST",
        default: "",
        parse: KernelFilter::parse,
        help: "The kernels of counters, pc-sampling and att: names, or patterns with * and ?",
    }
    pc_sampling_method: PcMethod {
        value: "auto|host-trap|stochastic",
        default: "auto",
        parse: PcMethod::parse,
        help: "How source pc-sampling samples; auto prefers stochastic",
    }
    pc_sampling_interval: Option<PcInterval> {
        value: "TIME|CYCLES",
        default: "",
        parse: |text| values::optional(text, PcInterval::parse),
        help: "Between two PC samples; by default 1 ms, or 1048576 cycles for stochastic",
    }
    att_dispatches: u64 {
        value: "COUNT",
        default: "1",
        parse: values::count,
        help: "How many dispatches of each chosen kernel source att traces",
    }
    recovery_dir: PathBuf {
        value: "FOLDER",
        default: "/dev/shm",
        parse: values::path,
        help: "Where events wait to be written, and outlive a process that is killed",
    }
    quiet: bool {
        value: SWITCH,
        default: "off",
        parse: values::switch,
        help: "Print only problems",
    }
    config: Option<PathBuf> {
        value: "FILE",
        default: "",
        parse: |text| values::optional(text, values::path),
        help: "A TOML file that holds any of the other settings",
    }
}
