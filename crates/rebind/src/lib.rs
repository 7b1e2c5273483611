//! Wraps functions of shared libraries in a running process, without exporting their names.
//!
//! References that the loader has bound already are rewritten in the callers' GOTs. For those it
//! has yet to bind (lazy calls, later libraries, `dlsym`), the definition's entry in its library's
//! dynamic symbol table is pointed at the replacement. The loader alone thus decides which
//! definition a caller gets, and whether it gets one.
//!
//! ```
//! use rocsys_rebind::{Hook, Real};
//! use std::ffi::{c_char, c_int};
//!
//! static PUSH: Real<unsafe extern "C" fn(*const c_char) -> c_int> = Real::new();
//!
//! unsafe extern "C" fn push<const COPY: usize>(text: *const c_char) -> c_int {
//!     unsafe { PUSH.get(COPY)(text) }
//! }
//!
//! static HOOKS: [Hook; 1] =
//!     [unsafe { Hook::new(c"roctxRangePushA", &PUSH, &[push::<0>, push::<1>]) }];
//!
//! rocsys_rebind::install(&HOOKS);
//! assert!(PUSH.find(0).is_none(), "no library defines it here");
//! ```

mod bindings;
mod dl;
mod elf;
mod hook;
mod library;
mod loader;
mod pages;
mod scan;

pub use hook::{Hook, MAX_COPIES, Real};
pub use library::{Library, loaded};
pub use scan::refresh;

/// Applies `table` to every loaded object, and to those loaded from now on.
///
/// If two tables hook one name, the earlier one gets it.
pub fn install(table: &'static [Hook]) {
    add(table);
    refresh();
}

/// As [`install`], from the next [`refresh`] on. Several tables then share one scan of the objects.
pub fn add(table: &'static [Hook]) {
    loader::freeze(|_| [&dl::HOOKS, table].map(hook::register));
}

/// Tells `listener` of every loaded object, and of each one loaded from now on.
///
/// A new object is relocated and hooked by then, but its constructors have usually not run. The
/// listener may call anything in this crate. It can hear of an object again after some other object
/// was unloaded or failed to load.
pub fn listen(listener: fn(&Library)) {
    add(&dl::HOOKS);
    scan::add_listener(listener);
    refresh();
}
