//! HIP, through the one callback that it offers to tracers.

mod call;
mod callback;
mod completions;
mod graphs;
mod handles;
mod launches;
mod per_thread;
mod roles;
mod table;

use std::{
    ffi::{CStr, c_char, c_void},
    mem,
    sync::{Mutex, PoisonError},
};

use rocsys_rebind::Library;
use rocsys_settings::Source;

use super::{functions, is_on, libraries};
use crate::{record::Api, session};
pub use per_thread::install;
use table::Release;

/// HIP's function ids are far below this.
const ID_LIMIT: u32 = 2048;

/// Starts tracing every HIP in the process that is not traced yet.
pub fn attach() {
    static SEEN: Mutex<Vec<Library>> = Mutex::new(Vec::new());
    if ![Source::Hip, Source::Kernel, Source::Copy]
        .into_iter()
        .any(is_on)
    {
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

/// # Safety
/// `F` is the function pointer type of the function with that name.
unsafe fn function<F>(library: &Library, name: &CStr) -> Result<F, String> {
    let address = library
        .symbol(name)
        .ok_or_else(|| format!("lacks {}", name.to_string_lossy()))?;
    // SAFETY: as the caller promises.
    Ok(unsafe { mem::transmute_copy::<*mut c_void, F>(&address.as_ptr()) })
}

impl crate::command::LoadedHip {
    /// Its release, or why it would not be traced. Asking starts nothing.
    pub fn release() -> Result<&'static str, String> {
        let library = libraries::loaded(&[libraries::HIP]).pop();
        let (release, _) = identify(&library.ok_or("is not HIP")?)?;
        Ok(release.name)
    }
}

/// The library's release, and its functions' names by id.
fn identify(library: &Library) -> Result<(Release, Vec<Option<&'static str>>), String> {
    // SAFETY: it has had this signature in every release.
    let name_of =
        unsafe { function::<extern "C" fn(u32) -> *const c_char>(library, c"hipApiName")? };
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
    })?;
    Ok((release, names))
}

fn attach_to(library: &Library) -> Result<(), String> {
    let (release, names) = identify(library)?;
    // SAFETY: these two have had these signatures in every release.
    let (register, kernel_name) = unsafe {
        (
            function::<extern "C" fn(callback::Callback)>(library, c"hipRegisterTracerCallback")?,
            function::<handles::KernelNameByPointer>(library, c"hipKernelNameRefByPtr")?,
        )
    };
    let (plans, declared) = callback::Plans::new(&release, &names);
    functions::declare(Api::Hip, || declared);
    handles::connect(kernel_name);
    completions::connect();
    register(
        plans
            .into_callback()
            .ok_or("is a second HIP, of another release")?,
    );
    Ok(())
}
