//! Rings of records, each with one producer at a time and the writer as their consumer.

mod channel;
mod cursors;
mod memory;
mod pool;

pub use channel::Channel;
use memory::Ring;
pub use memory::RingFile;
pub use pool::Pool;

pub type Consumer<'a> = cursors::Consumer<Ring<'a>>;
