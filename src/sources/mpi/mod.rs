//! MPI.

pub fn install() {}
