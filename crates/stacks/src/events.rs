//! The kernel's generic perf events, under the names that `perf list` gives them.

use perf_event_open_sys::bindings::*;

#[derive(Clone, Copy)]
pub struct Event {
    pub name: &'static str,
    pub kind: u32,
    pub config: u32,
}

const fn hardware(name: &'static str, config: u32) -> Event {
    Event {
        name,
        kind: PERF_TYPE_HARDWARE,
        config,
    }
}

const fn software(name: &'static str, config: u32) -> Event {
    Event {
        name,
        kind: PERF_TYPE_SOFTWARE,
        config,
    }
}

const fn load_misses(name: &'static str, cache: u32) -> Event {
    let config = cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
    Event {
        name,
        kind: PERF_TYPE_HW_CACHE,
        config,
    }
}

pub const TASK_CLOCK: Event = software("task-clock", PERF_COUNT_SW_TASK_CLOCK);

const EVENTS: &[Event] = &[
    hardware("cycles", PERF_COUNT_HW_CPU_CYCLES),
    hardware("cpu-cycles", PERF_COUNT_HW_CPU_CYCLES),
    hardware("ref-cycles", PERF_COUNT_HW_REF_CPU_CYCLES),
    hardware("instructions", PERF_COUNT_HW_INSTRUCTIONS),
    hardware("cache-references", PERF_COUNT_HW_CACHE_REFERENCES),
    hardware("cache-misses", PERF_COUNT_HW_CACHE_MISSES),
    hardware("branches", PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    hardware("branch-misses", PERF_COUNT_HW_BRANCH_MISSES),
    hardware(
        "stalled-cycles-frontend",
        PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
    ),
    hardware(
        "stalled-cycles-backend",
        PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
    ),
    load_misses("L1-dcache-load-misses", PERF_COUNT_HW_CACHE_L1D),
    load_misses("LLC-load-misses", PERF_COUNT_HW_CACHE_LL),
    load_misses("dTLB-load-misses", PERF_COUNT_HW_CACHE_DTLB),
    software("page-faults", PERF_COUNT_SW_PAGE_FAULTS),
    software("minor-faults", PERF_COUNT_SW_PAGE_FAULTS_MIN),
    software("major-faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ),
    software("context-switches", PERF_COUNT_SW_CONTEXT_SWITCHES),
    software("cpu-migrations", PERF_COUNT_SW_CPU_MIGRATIONS),
    software("cpu-clock", PERF_COUNT_SW_CPU_CLOCK),
    TASK_CLOCK,
];

/// The events that [`Options::Overflow`](crate::Options::Overflow) knows. A machine may lack some.
pub fn event_names() -> impl Iterator<Item = &'static str> {
    EVENTS.iter().map(|event| event.name)
}

impl Event {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().replace(['_', ' '], "-");
        EVENTS
            .iter()
            .copied()
            .find(|event| event.name.eq_ignore_ascii_case(&name))
    }

    /// Such an event opens without the right to watch the kernel, and then never fires.
    pub fn happens_only_in_kernel(&self) -> bool {
        self.kind == PERF_TYPE_SOFTWARE
            && [PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS].contains(&self.config)
    }
}

/// A period that gives a busy thread about a thousand samples a second, or fewer.
pub fn suitable_period(event: &str) -> u64 {
    match Event::named(event).map_or("", |event| event.name) {
        "major-faults" | "cpu-migrations" => 1,
        "context-switches" => 10,
        "page-faults" | "minor-faults" => 500,
        "cpu-clock" | "task-clock" | "branches" => 1_000_000,
        name if name.contains("misses") || name == "cache-references" => 100_000,
        _ => 3_000_000,
    }
}
