//! What can be recorded, and the lists that choose among it.

use std::fmt;

use crate::words;

macro_rules! sources {
    ($($variant:ident: $name:literal, $by_default:expr, $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Source {
            $(#[doc = $help] $variant,)*
        }

        impl Source {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn help(self) -> &'static str {
                match self { $(Self::$variant => $help,)* }
            }

            pub fn is_default(self) -> bool {
                match self { $(Self::$variant => $by_default,)* }
            }
        }
    };
}

const DEFAULT: bool = true;
const OPT_IN: bool = false;

sources! {
    Hip: "hip", DEFAULT, "HIP calls, with their arguments";
    Kernel: "kernel", DEFAULT, "Kernels, with the GPU's times";
    Copy: "copy", DEFAULT, "Copies and fills, with the GPU's times";
    Memory: "memory", DEFAULT, "GPU memory and pinned host memory in use";
    Roctx: "roctx", DEFAULT, "ROCTx ranges and marks";
    Rccl: "rccl", DEFAULT, "RCCL collectives, sends and receives";
    Mpi: "mpi", DEFAULT, "MPI calls, with the bytes that they send and receive";
    Process: "process", DEFAULT, "Calls that start, replace and end processes";
    Telemetry: "telemetry", DEFAULT, "Load, power, temperatures, clocks and the process's memory";
    Hsa: "hsa", OPT_IN, "HSA calls, with their arguments";
    Sample: "sample", OPT_IN, "Call stacks of every thread, at a steady rate";
    Callchain: "callchain", OPT_IN, "Call stacks on the overflow of a perf event";
    Pthread: "pthread", OPT_IN, "The creation, joining and naming of threads, and barriers";
    Lock: "lock", OPT_IN, "Waits for mutexes, read-write locks and spin locks";
    Numa: "numa", OPT_IN, "libnuma and the memory-policy calls";
    Vaapi: "vaapi", OPT_IN, "VA-API calls";
    MpiPvar: "mpi-pvar", OPT_IN, "MPI's performance variables";
    Counters: "counters", OPT_IN, "The GPU's hardware counters, for each kernel or over time";
    PcSampling: "pc-sampling", OPT_IN, "Samples of the instructions that the GPU is at";
    Att: "att", OPT_IN, "Thread traces of chosen kernels, for AMD's viewer";
}

impl Source {
    /// They need rocprofiler-sdk and exclude each other, so `all` leaves them out.
    pub const HARDWARE: [Self; 3] = [Self::Counters, Self::PcSampling, Self::Att];

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// A set of sources, which remembers those that the user named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sources {
    on: u32,
    named: u32,
}

impl Sources {
    pub const fn contains(self, source: Source) -> bool {
        self.on & source.bit() != 0
    }

    /// Whether the source was asked for by name, rather than through `default` or `all`.
    pub const fn named(self, source: Source) -> bool {
        self.named & source.bit() != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Source> {
        Source::ALL
            .iter()
            .copied()
            .filter(move |s| self.contains(*s))
    }

    fn group(member: impl Fn(Source) -> bool) -> Self {
        let members = Source::ALL.iter().filter(|source| member(**source));
        let on = members.map(|source| source.bit()).sum();
        Self { on, named: 0 }
    }

    /// Reads a list. One that starts with `+` or `-` changes the default; any other stands alone.
    pub fn parse(text: &str) -> Result<Self, String> {
        let all = Self::group(|source| !Source::HARDWARE.contains(&source));
        let mut choices = vec![("default", Self::default()), ("all", all)];
        choices.extend(Source::ALL.iter().map(|source| {
            let (on, named) = (source.bit(), source.bit());
            (source.name(), Self { on, named })
        }));

        let text = text.replace('+', " +");
        let mut items = text
            .split(|c: char| c.is_whitespace() || ",;:".contains(c))
            .filter(|item| !item.is_empty())
            .peekable();
        let mut sources = match items.peek() {
            Some(first) if first.starts_with(['+', '-']) => Self::default(),
            _ => Self::group(|_| false),
        };
        while let Some(item) = items.next() {
            let name = match item.trim_start_matches(['+', '-']) {
                "" => items.next().ok_or("a source must follow + or -")?,
                name => name,
            };
            let chosen = words::choose(name, &choices)?;
            if item.starts_with('-') {
                sources.on &= !chosen.on;
                sources.named &= !chosen.on;
            } else {
                sources.on |= chosen.on;
                sources.named |= chosen.named;
            }
        }
        if sources.on == 0 {
            return Err("that leaves nothing to record".into());
        }
        Ok(sources)
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self::group(Source::is_default)
    }
}

impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(Source::name).collect::<Vec<_>>().join(","))
    }
}
