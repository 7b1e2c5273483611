//! `fork`, `exec` and exit.

pub fn install() {}
