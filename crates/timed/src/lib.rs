//! The Rust interface's events, for the loop of `benches/embed.cpp` to time.

use std::{ffi::c_int, hint::black_box};

use tracer::Counter;

#[unsafe(no_mangle)]
extern "C" fn start() -> c_int {
    tracer::start(&[]).is_err().into()
}

#[unsafe(no_mangle)]
extern "C" fn slice() {
    drop(tracer::slice(black_box("forward pass")));
}

#[unsafe(no_mangle)]
extern "C" fn mark() {
    tracer::mark(black_box("batch is ready"));
}

#[unsafe(no_mangle)]
extern "C" fn counter(value: f64) {
    static WAITING: Counter = Counter::new(c"Waiting", c"requests");
    WAITING.set(value);
}
