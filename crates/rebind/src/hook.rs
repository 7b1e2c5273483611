//! Hooks, and the list of installed tables.

use crate::{Library, elf::Name};
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{iter, mem, ptr};

/// The most definitions of one name that can be wrapped at a time.
pub const MAX_COPIES: usize = 4;

struct Slots {
    addresses: [AtomicUsize; MAX_COPIES],
    missed: AtomicBool,
}

/// Holds the real functions behind one hook. `F` is their function pointer type.
pub struct Real<F> {
    slots: Slots,
    signature: PhantomData<F>,
}

impl<F: Copy> Real<F> {
    pub const fn new() -> Self {
        assert!(size_of::<F>() == size_of::<usize>());
        Self {
            slots: Slots {
                addresses: [const { AtomicUsize::new(0) }; MAX_COPIES],
                missed: AtomicBool::new(false),
            },
            signature: PhantomData,
        }
    }

    /// The function that replacement number `copy` stands for.
    ///
    /// # Safety
    /// It must have been found, which holds whenever that replacement is running.
    #[inline(always)]
    pub unsafe fn get(&self, copy: usize) -> F {
        let address = self.slots.addresses[copy].load(Ordering::Acquire);
        // SAFETY: the slot is filled, and `Hook::new` was promised that `F` is its type.
        unsafe { mem::transmute_copy(&address) }
    }

    /// The function that replacement number `copy` stands for, if one has been found.
    pub fn find(&self, copy: usize) -> Option<F> {
        let address = self.slots.addresses[copy].load(Ordering::Acquire);
        // SAFETY: only a hook fills a slot, and `Hook::new` was promised that `F` is its type.
        (address != 0).then(|| unsafe { mem::transmute_copy(&address) })
    }

    /// Whether a definition was left unwrapped, for want of a free replacement or because the
    /// system refused to make its symbol table writable.
    pub fn missed(&self) -> bool {
        self.slots.missed.load(Ordering::Relaxed)
    }
}

impl<F: Copy> Default for Real<F> {
    fn default() -> Self {
        Self::new()
    }
}

/// A function to wrap, with one replacement for each distinct definition of it.
pub struct Hook {
    pub(crate) name: Name<'static>,
    pub(crate) on_found: Option<fn(usize, &Library)>,
    replacements: &'static [unsafe extern "C" fn()],
    slots: &'static Slots,
}

impl Hook {
    /// Callers of the definition in `real.get(n)` will reach `replacements[n]`.
    ///
    /// # Safety
    /// `F` must be a function pointer type that fits every definition of `name`, and `real` must
    /// serve no other hook.
    pub const unsafe fn new<F: Copy>(
        name: &'static CStr,
        real: &'static Real<F>,
        replacements: &'static [F],
    ) -> Self {
        assert!(replacements.len() <= MAX_COPIES);
        Self {
            name: Name::new(name),
            on_found: None,
            // SAFETY: all function pointers have one layout, and these are used as addresses only.
            replacements: unsafe {
                std::slice::from_raw_parts(replacements.as_ptr().cast(), replacements.len())
            },
            slots: &real.slots,
        }
    }

    /// Runs `callback` with a replacement's number and the defining library each time that
    /// replacement is given a definition, before any call can reach it.
    ///
    /// The loader's list is locked meanwhile: look symbols up and store them, but call neither
    /// `dlopen`, `dlsym` and their kin nor into the library.
    pub const fn on_found(mut self, callback: fn(usize, &Library)) -> Self {
        self.on_found = Some(callback);
        self
    }

    pub(crate) fn replacement(&self, copy: usize) -> usize {
        self.replacements[copy] as usize
    }

    pub(crate) fn real(&self, copy: usize) -> usize {
        self.slots.addresses[copy].load(Ordering::Acquire)
    }

    pub(crate) fn set_real(&self, copy: usize, address: usize) {
        self.slots.addresses[copy].store(address, Ordering::Release);
    }

    pub(crate) fn set_missed(&self) {
        self.slots.missed.store(true, Ordering::Relaxed);
    }

    /// The replacement that stands for `real`; a free one stands for 0.
    pub(crate) fn copy_for(&self, real: usize) -> Option<usize> {
        (0..self.replacements.len()).find(|&copy| self.real(copy) == real)
    }

    /// The real function behind `address`, if that is one of this hook's replacements.
    pub(crate) fn behind(&self, address: usize) -> Option<usize> {
        let copy = (0..self.replacements.len()).find(|&copy| self.replacement(copy) == address)?;
        Some(self.real(copy))
    }
}

/// The list only grows, so `dlsym` can read it without a lock.
struct Node {
    table: &'static [Hook],
    next: OnceLock<&'static Node>,
}

static FIRST: OnceLock<&'static Node> = OnceLock::new();

fn nodes() -> impl Iterator<Item = &'static Node> {
    iter::successors(FIRST.get().copied(), |node| node.next.get().copied())
}

/// Appends `table` unless it is listed. Callers take turns through `loader::freeze`.
pub(crate) fn register(table: &'static [Hook]) {
    if !tables().any(|listed| ptr::eq(listed, table)) {
        let end = nodes().last().map_or(&FIRST, |node| &node.next);
        let next = OnceLock::new();
        end.get_or_init(|| Box::leak(Box::new(Node { table, next })));
    }
}

pub(crate) fn tables() -> impl Iterator<Item = &'static [Hook]> {
    nodes().map(|node| node.table)
}

pub(crate) fn named(name: Name) -> Option<&'static Hook> {
    tables().flatten().find(|hook| hook.name == name)
}

/// The hook that `address` is a replacement of, and the real function behind it.
pub(crate) fn behind(address: usize) -> Option<(&'static Hook, usize)> {
    tables()
        .flatten()
        .find_map(|hook| Some((hook, hook.behind(address)?)))
}
