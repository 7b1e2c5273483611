//! HIP, through the one callback that it offers to tracers, or through its dispatch table.

mod call;
mod callback;
mod completions;
mod dispatch;
mod graphs;
mod handles;
mod launches;
mod per_thread;
mod plan;
mod roles;
mod table;
mod tracer_slot;

use std::{
    ffi::{CStr, c_char},
    sync::{Mutex, PoisonError},
};

use rocsys_rebind::Library;
use rocsys_settings::Source;

use super::{
    functions, is_on,
    libraries::{self, function},
    rocprofiler,
};
use crate::{record::Api, session};
pub use completions::work_of_kernel;
pub use dispatch::Table;
use table::Release;

/// HIP's function ids are far below this.
const ID_LIMIT: u32 = 2048;

/// `hipApiName`.
type NameOf = extern "C" fn(u32) -> *const c_char;

pub fn install() {
    per_thread::install();
    tracer_slot::install();
}

/// Has HIP make its dispatch table, which starts nothing else. False if no HIP is loaded.
pub fn make_table() -> bool {
    let library = libraries::loaded(&[libraries::HIP]).into_iter().next();
    let name_of = library.and_then(|library| namer(&library).ok());
    name_of.map(|name_of| name_of(0)).is_some()
}

/// Starts tracing every HIP in the process that is not traced yet.
pub fn attach() {
    static SEEN: Mutex<Vec<Library>> = Mutex::new(Vec::new());
    let sources = [Source::Hip, Source::Kernel, Source::Copy];
    if dispatch::is_wrapped() || !sources.into_iter().any(is_on) {
        return;
    }
    // A HIP that is loaded after ROCr has started may not have offered its table yet.
    if rocprofiler::is_taken() && make_table() && dispatch::is_wrapped() {
        return;
    }
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    for library in libraries::loaded(&[libraries::HIP]) {
        if !seen.contains(&library) {
            if let Err(cause) = attach_to(&library) {
                let path = library.path().display();
                session::tell_refusal(format_args!("HIP is not traced: {path} {cause}"));
            }
            seen.push(library);
        }
    }
}

fn namer(library: &Library) -> Result<NameOf, String> {
    // SAFETY: it has had this signature in every release.
    unsafe { function(library, c"hipApiName") }
}

impl crate::command::LoadedHip {
    /// Its release, or why it would not be traced. Asking starts nothing.
    pub fn release() -> Result<&'static str, String> {
        let library = libraries::loaded(&[libraries::HIP]).pop();
        let (release, _) = identify(namer(&library.ok_or("is not HIP")?)?);
        Ok(release?.name)
    }
}

/// The library's release, and its functions' names by id.
fn identify(name_of: NameOf) -> (Result<Release, String>, Vec<Option<&'static str>>) {
    // Ids change between releases, so functions are known by name.
    let names = (0..ID_LIMIT).map(|id| {
        let name = name_of(id);
        // SAFETY: the name is a string constant in HIP.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
        name.to_str().ok().filter(|&name| name != "unknown")
    });
    let mut names: Vec<_> = names.collect();
    names.truncate(
        names
            .iter()
            .rposition(Option::is_some)
            .map_or(0, |last| last + 1),
    );
    let release = Release::with_functions(names.iter().flatten().copied()).ok_or_else(|| {
        let known = table::release_names().join(", ");
        format!("is of a release whose layout is not known (known are {known})")
    });
    (release, names)
}

fn attach_to(library: &Library) -> Result<(), String> {
    if rocprofiler::is_taken() {
        return Err("was built without rocprofiler-register; its work is on queue tracks".into());
    }
    let (release, names) = identify(namer(library)?);
    let release = release?;
    // SAFETY: these two have had these signatures in every release.
    let (register, kernel_name) = unsafe {
        (
            function::<tracer_slot::Register>(library, c"hipRegisterTracerCallback")?,
            function::<handles::KernelNameByPointer>(library, c"hipKernelNameRefByPtr")?,
        )
    };
    let (plans, declared) = callback::Plans::new(&release, &names);
    functions::declare(Api::Hip, || declared);
    handles::connect(kernel_name);
    completions::connect();
    let callback = plans.into_callback();
    tracer_slot::claim(
        register,
        callback.ok_or("is a second HIP, of another release")?,
    );
    Ok(())
}
