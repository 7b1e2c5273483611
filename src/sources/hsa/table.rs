//! ROCr's tables of functions, whose slots `functions.txt` lists.

use std::{
    ffi::c_void,
    marker::PhantomData,
    mem, slice,
    sync::atomic::{AtomicUsize, Ordering},
};

const FUNCTIONS: &str = include_str!("functions.txt");

/// For each function: its name, the type of its result, then `parameter:type` for each.
pub fn signatures() -> impl Iterator<Item = impl Iterator<Item = &'static str>> {
    let lines = FUNCTIONS.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split(' ').skip(2))
}

#[repr(C)]
struct Version {
    major: u32,
    /// The size of the table in bytes, this header included.
    minor: u32,
    step: u32,
    reserved: u32,
}

#[repr(C)]
struct Root {
    version: Version,
    core: *mut Version,
    amd: *mut Version,
}

pub struct Tables<'a> {
    core: &'a mut [usize],
    amd: &'a mut [usize],
}

impl Tables<'_> {
    /// # Safety
    /// `root` is ROCr's `HsaApiTable`, and nothing else uses it while the result lives.
    pub unsafe fn new(root: *mut c_void) -> Self {
        let slots = |table: *mut Version| {
            // SAFETY: a table's functions follow its version, which says how long it is.
            unsafe {
                let bytes = ((*table).minor as usize).saturating_sub(size_of::<Version>());
                slice::from_raw_parts_mut(table.add(1).cast(), bytes / size_of::<usize>())
            }
        };
        // SAFETY: as the caller promises.
        let root = unsafe { &*root.cast::<Root>() };
        Self {
            core: slots(root.core),
            amd: slots(root.amd),
        }
    }

    /// Whether the function is in the core table, and where.
    fn place(name: &str) -> Option<(bool, usize)> {
        FUNCTIONS.lines().find_map(|line| {
            let mut words = line.split(' ');
            let (table, slot) = (words.next()?, words.next()?.parse().ok()?);
            (words.next()? == name).then_some((table == "core", slot))
        })
    }

    pub fn slot(&mut self, name: &str) -> Option<&mut usize> {
        let (is_core, slot) = Self::place(name)?;
        if is_core {
            self.core.get_mut(slot)
        } else {
            self.amd.get_mut(slot)
        }
    }

    pub fn address(&self, name: &str) -> Option<usize> {
        let (is_core, slot) = Self::place(name)?;
        let address = if is_core {
            self.core.get(slot)
        } else {
            self.amd.get(slot)
        };
        address.copied().filter(|&address| address != 0)
    }
}

/// One of ROCr's functions, as it was in the table before we changed anything.
pub struct Original<F> {
    name: &'static str,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Original<F> {
    /// # Safety
    /// `F` is the function pointer type of the function with that name.
    pub const unsafe fn new(name: &'static str) -> Self {
        assert!(size_of::<F>() == size_of::<usize>());
        Self {
            name,
            address: AtomicUsize::new(0),
            signature: PhantomData,
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// `None` if this ROCr lacks the function.
    pub fn find(&self, tables: &Tables) -> Option<()> {
        self.address
            .store(tables.address(self.name)?, Ordering::Release);
        Some(())
    }

    /// Puts `replacement` in the function's slot, if this ROCr has one.
    pub fn replace(&self, tables: &mut Tables, replacement: F) {
        // SAFETY: `F` is a function pointer.
        let replacement: usize = unsafe { mem::transmute_copy(&replacement) };
        // A ROCr that starts a second time may have kept its table.
        if let Some(slot) = tables
            .slot(self.name)
            .filter(|slot| ![0, replacement].contains(slot))
        {
            self.address
                .store(mem::replace(slot, replacement), Ordering::Release);
        }
    }

    pub fn is_found(&self) -> bool {
        self.address.load(Ordering::Acquire) != 0
    }

    /// Panics unless the function was found, as it has been whenever its replacement runs.
    pub fn get(&self) -> F {
        let address = self.address.load(Ordering::Acquire);
        assert!(address != 0);
        // SAFETY: the address is that of the function, whose type `new` was promised is `F`.
        unsafe { mem::transmute_copy(&address) }
    }
}

/// Declares [`Original`]s. Each signature must be that of `functions.txt`. The result is a status
/// unless one is given.
macro_rules! originals {
    (@result) => { $crate::sources::hsa::runtime::Status };
    (@result $result:ty) => { $result };
    ($($visibility:vis $static:ident = $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        $visibility static $static: $crate::sources::hsa::table::Original<
            unsafe extern "C-unwind" fn($($parameter),*) -> originals!(@result $($result)?),
        > =
            // SAFETY: the signature stands beside the name, where it can be checked.
            unsafe { $crate::sources::hsa::table::Original::new(stringify!($name)) };
    )*};
}
pub(super) use originals;
