//! The loader's list of objects, and the locks around it.
//!
//! Locks are taken in this order: glibc's load lock (held throughout `dlopen` and `dlsym`), `TURN`,
//! glibc's list lock (held by `dl_iterate_phdr`, and while an object is listed or unmapped).

use crate::elf::Dynamic;
use libc::{Elf64_Phdr, dl_phdr_info};
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{ptr, slice};

/// glibc leaves its list lock held in the child of a `fork`, so `fork` waits for this one.
static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
    static FORK_TURN: Cell<Option<ManuallyDrop<Turn>>> = const { Cell::new(None) };
}

struct Turn(Option<MutexGuard<'static, ()>>);

impl Turn {
    fn take() -> Self {
        let nested = HAS_TURN.replace(true);
        Self((!nested).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.0.take().is_some() {
            HAS_TURN.set(false);
        }
    }
}

extern "C" fn before_fork() {
    FORK_TURN.set(Some(ManuallyDrop::new(Turn::take())));
}

extern "C" fn after_fork() {
    drop(FORK_TURN.take().map(ManuallyDrop::into_inner));
}

/// Whether this thread is inside `freeze`.
pub fn is_frozen() -> bool {
    HAS_TURN.get()
}

/// The loader's list, while nothing can join or leave it.
pub struct List {
    /// How many objects were ever loaded. Each joins at the end of the list.
    pub loads: u64,
    pub unloads: u64,
}

/// Runs `work` with the list locked. It must not take the load lock.
pub fn freeze<T>(work: impl FnOnce(&List) -> T) -> T {
    static GUARD_FORK: Once = Once::new();
    GUARD_FORK.call_once(|| {
        // An allocator registers its own handlers on first use. They must precede ours, so that
        // `fork` takes its locks after `TURN`.
        drop(std::hint::black_box(Box::new(0u8)));
        // SAFETY: the handlers only take and release `TURN`.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
    });
    let _turn = Turn::take();
    let (mut work, mut result) = (Some(work), None);
    iterate(&mut |info| {
        let list = List {
            loads: info.dlpi_adds,
            unloads: info.dlpi_subs,
        };
        result = work.take().map(|work| work(&list));
        false
    });
    result.expect("the list holds at least the program")
}

/// Waits until no other thread is inside `dlopen`, which lists objects before relocating them.
pub fn wait_for_loads() {
    // SAFETY: any address may be asked about. `dladdr` takes the load lock and leaves `dlerror` be.
    unsafe { libc::dladdr(ptr::null(), MaybeUninit::uninit().as_mut_ptr()) };
}

/// Calls `visit` for each object until it returns false.
fn iterate<F: FnMut(&dl_phdr_info) -> bool>(visit: &mut F) {
    unsafe extern "C" fn step<F: FnMut(&dl_phdr_info) -> bool>(
        info: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the pointer given to it below.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*info) })
    }
    // SAFETY: `step` is instantiated for the type of `visit`.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), ptr::from_mut(visit).cast()) };
}

impl List {
    pub fn objects(&self) -> Vec<Object<'_>> {
        let mut objects = Vec::new();
        iterate(&mut |info| {
            // SAFETY: the name and headers live as long as the object, which `self` keeps loaded.
            objects.push(unsafe {
                Object {
                    bias: info.dlpi_addr as usize,
                    name: CStr::from_ptr(info.dlpi_name),
                    headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                }
            });
            true
        });
        objects
    }
}

pub struct Object<'list> {
    pub bias: usize,
    pub name: &'list CStr,
    headers: &'list [Elf64_Phdr],
}

impl Object<'_> {
    /// The addresses and flags of the segments of one kind.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        let of_kind = self.headers.iter().filter(move |h| h.p_type == kind);
        of_kind.map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD)
            .any(|(range, _)| range.contains(&address))
    }

    /// Whether this crate is linked into it.
    pub fn is_ours(&self) -> bool {
        self.contains(&raw const TURN as usize)
    }

    pub fn dynamic(&self) -> Dynamic {
        let section = self.segments(libc::PT_DYNAMIC).next();
        // SAFETY: the list is frozen, and no caller keeps the result beyond that.
        section.map_or_else(Dynamic::default, |(range, _)| unsafe {
            Dynamic::read(self.bias, range.start)
        })
    }
}
