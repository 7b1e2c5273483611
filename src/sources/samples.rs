//! Call stacks.

pub fn install() {}

pub fn start() {}
