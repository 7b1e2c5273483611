//! Loaded objects as users of this crate see them.

use crate::elf::Name;
use crate::hook;
use crate::loader::{self, Object};
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// A loaded object. Holding one does not keep it loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    path: PathBuf,
    bias: usize,
}

impl Library {
    pub(crate) fn of(object: &Object) -> Self {
        Self {
            path: OsStr::from_bytes(object.name.to_bytes()).into(),
            bias: object.bias,
        }
    }

    /// The path by which the loader opened it; empty for the program itself.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the loader added to the addresses in the file.
    pub fn bias(&self) -> usize {
        self.bias
    }

    /// The function or variable that this very object exports as `name`, in its default version:
    /// never a replacement, and `None` once the object is unloaded.
    ///
    /// Unlike `dlopen` with `dlsym`, this runs no constructor and leaves `dlerror` alone.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        let name = Name::new(name);
        let address = loader::freeze(|list| {
            let objects = list.objects();
            let object = objects
                .iter()
                .find(|object| object.bias == self.bias && Self::of(object) == *self)?;
            Some(object.dynamic().default_definition(name)?.resolve())
        })?;
        let real = hook::named(name).and_then(|hook| hook.behind(address));
        NonNull::new(real.unwrap_or(address) as *mut c_void)
    }
}

/// The loaded objects in load order, the program first.
pub fn loaded() -> Vec<Library> {
    let libraries = loader::freeze(|list| list.objects().iter().map(Library::of).collect());
    if !loader::is_frozen() {
        loader::wait_for_loads();
    }
    libraries
}
