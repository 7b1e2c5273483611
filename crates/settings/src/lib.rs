//! The tracer's settings. Each is one entry of the table in `definitions.rs`, and is reached by a
//! flag, by `ROCSYS_PERFETTO_<NAME>` and by a key in a TOML file, in that order of strength.

mod backends;
mod config_file;
mod definitions;
mod error;
mod hardware;
mod load;
mod manual;
mod output;
mod process;
mod ranks;
mod sources;
mod values;
mod words;

pub use backends::{Backends, KeepLast};
pub use definitions::{DEFINITIONS, Definition, Route, SampleClock, Settings};
pub use error::Error;
pub use hardware::{CounterScope, KernelFilter, PcInterval, PcMethod};
pub use load::{ENABLE_VARIABLE, RUN_DIR_VARIABLE, enabled};
pub use manual::manual;
pub use output::OutputPattern;
pub use process::ProcessFacts;
pub use ranks::Ranks;
pub use sources::{Source, Sources};
pub use words::nearest;
