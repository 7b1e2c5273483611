//! A program that traces itself, with no preload.
//!
//!     cargo run --release --example embed [LIBRARY]
//!
//! `LIBRARY` is a shared library with a function `void work(void)`, whose GPU work is traced too.

use std::{env, error::Error, ffi::CString, mem, thread};

use rocsys_perfetto::Counter;

rocsys_perfetto::follow_libraries!();

static BATCHES: Counter = Counter::new(c"Batches done", c"batches");

fn main() -> Result<(), Box<dyn Error>> {
    rocsys_perfetto::start(&[("output", "embed.pftrace"), ("quiet", "on")])?;
    let work = env::args().nth(1).map(load).transpose()?;
    for batch in 1..=3_u32 {
        rocsys_perfetto::flow("submit", batch.into());
        thread::scope(|scope| {
            scope.spawn(|| {
                let _slice = rocsys_perfetto::slice(&format!("batch {batch}"));
                rocsys_perfetto::flow_end("take", batch.into());
                if let Some(work) = work {
                    work();
                }
            });
        });
        BATCHES.set(batch.into());
    }
    if let Some(path) = rocsys_perfetto::stop()? {
        println!("{}", path.display());
    }
    Ok(())
}

fn load(path: String) -> Result<extern "C" fn(), Box<dyn Error>> {
    let _slice = rocsys_perfetto::slice("load");
    let name = CString::new(path.as_str())?;
    // SAFETY: the names are C strings, and `work` takes and returns nothing.
    let work: Option<extern "C" fn()> = unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return Err(format!("cannot load {path}").into());
        }
        mem::transmute(libc::dlsym(library, c"work".as_ptr()))
    };
    Ok(work.ok_or(format!("{path} has no function work"))?)
}
