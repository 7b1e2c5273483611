//! Works out which objects, tables and listeners are new, and brings them together.

use crate::bindings::Bindings;
use crate::loader::{self, List};
use crate::{Library, hook};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Listener = fn(&Library);

/// What the last scan covered.
struct Progress {
    loads: u64,
    unloads: u64,
    tables: usize,
    listeners: usize,
    bindings: Bindings,
}

static PROGRESS: Mutex<Progress> = Mutex::new(Progress {
    loads: 0,
    unloads: 0,
    tables: 0,
    listeners: 0,
    bindings: Bindings::new(),
});
static LISTENERS: Mutex<Vec<Listener>> = Mutex::new(Vec::new());

/// Asking for the frozen list ensures that no `fork` finds the mutex held.
fn lock<'a, T>(mutex: &'a Mutex<T>, _: &'a List) -> MutexGuard<'a, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn add_listener(listener: Listener) {
    loader::freeze(|list| lock(&LISTENERS, list).push(listener));
}

/// Hooks the objects loaded since the last call, and tells the listeners of them.
///
/// Call it from an exported `__gmon_start__`, which a library calls after relocation and before its
/// constructors. With nothing installed it is one load and a branch. It keeps `errno` and `dlerror`.
pub fn refresh() {
    if hook::tables().next().is_none() || loader::is_frozen() {
        return;
    }
    // SAFETY: returns the address of this thread's `errno`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let saved = unsafe { *errno };
    for (listener, library) in catch_up() {
        listener(&library);
    }
    // SAFETY: as above.
    unsafe { *errno = saved };
}

/// Returns the calls that listeners are owed, to be made with no lock of ours held.
fn catch_up() -> Vec<(Listener, Library)> {
    let mut wanted = None;
    let mut relocated = None;
    loop {
        let owed = loader::freeze(|list| {
            let mut progress = lock(&PROGRESS, list);
            // Another thread's scan serves as well, so steady loading cannot hold this one up.
            if progress.covers(*wanted.get_or_insert(list.loads), list) {
                return Some(Vec::new());
            }
            (relocated.replace(list.loads) == Some(list.loads)).then(|| progress.scan(list))
        });
        match owed {
            Some(calls) => return calls,
            None => loader::wait_for_loads(),
        }
    }
}

impl Progress {
    fn covers(&self, loads: u64, list: &List) -> bool {
        self.loads >= loads
            && self.tables == hook::tables().count()
            && self.listeners == lock(&LISTENERS, list).len()
    }

    fn scan(&mut self, list: &List) -> Vec<(Listener, Library)> {
        let all = &list.objects()[..];
        // Counting from the end also finds an object reloaded at its old address. If some came and
        // went unseen it takes in a few old ones, on which a second scan changes nothing.
        let new = &all[all.len().saturating_sub((list.loads - self.loads) as usize)..];
        let all_if = |condition| if condition { all } else { new };

        if self.unloads != list.unloads {
            self.bindings.forget_unloaded(all);
        }
        let bound = self.bindings.count();
        for (index, table) in hook::tables().enumerate() {
            for object in all_if(index >= self.tables) {
                if !object.is_ours() {
                    self.bindings.redirect_definitions(object, table);
                }
            }
        }
        // Even an old object may have bound a lazy call to a new definition by now.
        let callers = all_if(self.bindings.count() > bound);
        self.bindings.rebind_references(callers);

        let listeners = lock(&LISTENERS, list);
        let mut owed = Vec::new();
        for (index, &listener) in listeners.iter().enumerate() {
            let untold = all_if(index >= self.listeners);
            owed.extend(untold.iter().map(|object| (listener, Library::of(object))));
        }
        (self.loads, self.unloads) = (list.loads, list.unloads);
        (self.tables, self.listeners) = (hook::tables().count(), listeners.len());
        owed
    }
}
