//! Tells the hosts of a trace apart, and their equal pids.

use foldhash::{HashMap, HashSet};
use rocsys_reader::Process;

/// Processes of one host name whose boot times differ by more were not on one clock.
const SAME_BOOT_NS: u64 = 10_000_000_000;
/// Linux gives out no pid this high.
const FIRST_SPARE_PID: i32 = 1 << 22;

/// One boot of one machine: one `CLOCK_BOOTTIME`.
pub struct Host {
    pub name: String,
    /// The wall clock less the boot clock.
    pub wall_offset: i64,
    /// Its first and last event.
    pub span: (u64, u64),
}

pub struct Hosts {
    pub hosts: Vec<Host>,
    /// By process index.
    pub of_process: Vec<usize>,
    /// The wall clock at the trace's first event.
    first_wall: i64,
}

impl Hosts {
    pub fn new(processes: &[Process]) -> Self {
        let (mut hosts, mut by_name) = (Vec::<Host>::new(), HashMap::<&str, Vec<usize>>::default());
        let mut of_process = vec![0; processes.len()];
        // A process that does not say where it ran is another producer's, in a recording of one host.
        for (process, wall_offset) in processes
            .iter()
            .filter_map(|one| Some((one, one.wall_offset()?)))
        {
            let boots = by_name.entry(process.host()).or_default();
            let known = boots
                .iter()
                .copied()
                .find(|host| hosts[*host].wall_offset.abs_diff(wall_offset) < SAME_BOOT_NS);
            of_process[process.index] = known.unwrap_or_else(|| {
                boots.push(hosts.len());
                hosts.push(Host {
                    name: process.host().into(),
                    wall_offset,
                    span: (u64::MAX, 0),
                });
                hosts.len() - 1
            });
        }
        if hosts.is_empty() {
            hosts.push(Host {
                name: String::new(),
                wall_offset: 0,
                span: (u64::MAX, 0),
            });
        }
        let mut first_wall = i64::MAX;
        for (process, (first, last)) in processes.iter().filter_map(|one| Some((one, one.span?))) {
            let host = &mut hosts[of_process[process.index]];
            host.span = (host.span.0.min(first), host.span.1.max(last));
            first_wall = first_wall.min(first as i64 + host.wall_offset);
        }
        Self {
            hosts,
            of_process,
            first_wall,
        }
    }

    /// The trace's first moment on a process's clock. It is negative if the host booted later.
    pub fn origin(&self, process: usize) -> i64 {
        self.first_wall
            .saturating_sub(self.hosts[self.of_process[process]].wall_offset)
    }

    /// Nanoseconds since the trace's first event: what `report` prints and `cut` takes.
    pub fn since_start(&self, process: usize, time: u64) -> u64 {
        (time as i64).saturating_sub(self.origin(process)).max(0) as u64
    }
}

/// Gives each process a pid of its own: its real one, unless another has that.
#[derive(Default)]
pub struct Pids {
    of_process: HashMap<usize, i32>,
    taken: HashSet<i32>,
    spare: i32,
}

impl Pids {
    pub fn of(&mut self, process: &Process) -> i32 {
        *self.of_process.entry(process.index).or_insert_with(|| {
            let mut pid = process.pid;
            while !self.taken.insert(pid) {
                pid = FIRST_SPARE_PID + self.spare;
                self.spare += 1;
            }
            pid
        })
    }
}
