//! The kernels that the process has loaded: their symbols, and what their descriptors say.
//!
//! A library may load tens of thousands, so the trace hears only of those that are used.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rocsys_platform::descriptor::KernelResources;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    record::{Definition, Kernel},
    session,
};

/// Longer symbols are cut, so that their definition fits in a ring.
const MAX_SYMBOL_BYTES: usize = 64 << 10;

struct Symbol {
    name: Arc<[u8]>,
    is_defined: bool,
    /// For each agent, the kernel of this name that it loaded last.
    latest: Vec<(u32, Kernel)>,
}

struct Object {
    executable: u64,
    kernel: Kernel,
    is_defined: bool,
}

pub struct Kernels {
    ids: FxHashMap<Arc<[u8]>, u32>,
    /// A symbol's id is its place, from 1.
    symbols: Vec<Symbol>,
    by_executable: FxHashMap<u64, FxHashMap<u32, Kernel>>,
    /// By the address that a dispatch packet holds.
    objects: FxHashMap<u64, Object>,
}

static KERNELS: Mutex<Kernels> = Mutex::new(Kernels {
    ids: HashMap::with_hasher(FxBuildHasher),
    symbols: Vec::new(),
    by_executable: HashMap::with_hasher(FxBuildHasher),
    objects: HashMap::with_hasher(FxBuildHasher),
});

pub fn lock() -> MutexGuard<'static, Kernels> {
    KERNELS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Kernels {
    fn id(&mut self, name: &[u8]) -> u32 {
        let name = name.strip_suffix(b".kd").unwrap_or(name);
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let name = Arc::<[u8]>::from(name);
        self.symbols.push(Symbol {
            name: name.clone(),
            is_defined: false,
            latest: Vec::new(),
        });
        self.ids.insert(name, self.symbols.len() as u32);
        self.symbols.len() as u32
    }

    /// The symbol, which the trace has been told of.
    fn used(&mut self, id: u32) -> &Symbol {
        let symbol = &mut self.symbols[id as usize - 1];
        if !symbol.is_defined {
            let name =
                String::from_utf8_lossy(&symbol.name[..symbol.name.len().min(MAX_SYMBOL_BYTES)]);
            symbol.is_defined = session::define(&Definition::Symbol(id, name.into_owned()));
        }
        symbol
    }

    pub fn load(
        &mut self,
        executable: u64,
        object: u64,
        agent: u32,
        name: &[u8],
        resources: KernelResources,
    ) {
        let KernelResources {
            lds,
            scratch,
            arch_vgpr,
            accum_vgpr,
            sgpr,
        } = resources;
        let symbol = self.id(name);
        let kernel = Kernel {
            symbol,
            lds,
            scratch,
            arch_vgpr,
            accum_vgpr,
            sgpr,
        };
        let latest = &mut self.symbols[symbol as usize - 1].latest;
        latest.retain(|&(other, _)| other != agent);
        latest.push((agent, kernel));
        self.by_executable
            .entry(executable)
            .or_default()
            .insert(symbol, kernel);
        let loaded = Object {
            executable,
            kernel,
            is_defined: false,
        };
        self.objects.insert(object, loaded);
    }

    pub fn unload(&mut self, executable: u64) {
        self.by_executable.remove(&executable);
        self.objects
            .retain(|_, object| object.executable != executable);
    }

    /// The symbol of the kernel object at that address.
    pub fn symbol_at(&mut self, object: u64) -> Option<u32> {
        let symbol = self.objects.get(&object)?.kernel.symbol;
        self.used(symbol);
        Some(symbol)
    }

    /// The kernel object at that address, which a launch may now give as its handle.
    pub fn launched(&mut self, address: u64) -> Option<Kernel> {
        self.symbol_at(address)?;
        let object = self.objects.get_mut(&address)?;
        if !object.is_defined {
            object.is_defined = session::define(&Definition::KernelHandle(address, object.kernel));
        }
        Some(object.kernel)
    }

    /// The kernel of that name which the agent loaded last.
    pub fn on_agent(&mut self, name: &[u8], agent: u32) -> Kernel {
        let symbol = self.id(name);
        let loaded = self
            .used(symbol)
            .latest
            .iter()
            .find(|&&(other, _)| other == agent);
        loaded.map_or(
            Kernel {
                symbol,
                ..Kernel::default()
            },
            |&(_, kernel)| kernel,
        )
    }

    /// The kernel of that name in one of these executables; only its symbol if there is none.
    pub fn in_executables(&mut self, name: &[u8], executables: &[u64]) -> Kernel {
        let symbol = self.id(name);
        self.used(symbol);
        let loaded = executables
            .iter()
            .find_map(|key| self.by_executable.get(key)?.get(&symbol));
        loaded.copied().unwrap_or(Kernel {
            symbol,
            ..Kernel::default()
        })
    }
}
