//! Points definitions, and the references already bound to them, at replacements.

use crate::elf::Definition;
use crate::loader::Object;
use crate::pages::Pages;
use crate::{Hook, Library, dl};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

const SIEVE: usize = 4096;

/// A symbol table entry that leads to a replacement.
struct Binding {
    hook: &'static Hook,
    copy: usize,
    /// The defining object's bias.
    bias: usize,
    /// The address that the entry gave before.
    original: usize,
}

impl Binding {
    /// An object that was reloaded at its old address has its original entries again.
    fn is_in_force(&self, entry: usize, objects: &[Object]) -> bool {
        let mut in_force = false;
        for object in objects.iter().filter(|object| object.bias == self.bias) {
            object.dynamic().definitions(self.hook.name, |now| {
                in_force |= now.entry == entry
                    && now.address != self.original
                    && !object.contains(now.address);
            });
        }
        in_force
    }
}

/// All bindings, by the address of their entry.
pub struct Bindings(BTreeMap<usize, Binding>);

impl Bindings {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Frees the replacements whose library is no longer among `objects`.
    pub fn forget_unloaded(&mut self, objects: &[Object]) {
        let unloaded = |&entry: &usize, binding: &mut Binding| !binding.is_in_force(entry, objects);
        let gone: Vec<_> = self.0.extract_if(.., unloaded).collect();
        for (_, Binding { hook, copy, .. }) in gone {
            let shares = |other: &Binding| ptr::eq(other.hook, hook) && other.copy == copy;
            if !self.0.values().any(shares) {
                hook.set_real(copy, 0);
            }
        }
    }

    /// Makes the loader answer with replacements for whatever `object` defines of `hooks`.
    pub fn redirect_definitions(&mut self, object: &Object, hooks: &'static [Hook]) {
        let dynamic = object.dynamic();
        let mut found = Vec::new();
        for hook in hooks {
            dynamic.definitions(hook.name, |definition| found.push((hook, definition)));
        }
        // Should replacements run out, old symbol versions are the ones to go without.
        found.sort_by_key(|(_, definition)| !definition.is_default_version);
        let mut pages = Pages::of(object);
        for (hook, definition) in found {
            if definition.is_function() && !self.0.contains_key(&definition.entry) {
                match redirect(object, &mut pages, hook, definition) {
                    Some(binding) => drop(self.0.insert(definition.entry, binding)),
                    None => hook.set_missed(),
                }
            }
        }
    }

    /// Rewrites the words of `objects` that the loader has bound to a wrapped definition.
    pub fn rebind_references(&self, objects: &[Object]) {
        let real = |binding: &Binding| binding.hook.real(binding.copy);
        let mut by_real: Vec<_> = self.0.values().map(|b| (real(b), b)).collect();
        by_real.sort_unstable_by_key(|&(real, _)| real);
        // A large library has a hundred thousand references, and few get past this.
        let mut sieve = [false; SIEVE];
        let hole = |address: usize| address / 16 % SIEVE;
        by_real
            .iter()
            .for_each(|&(real, _)| sieve[hole(real)] = true);
        for object in objects {
            let dynamic = object.dynamic();
            let mut pages = Pages::of(object);
            let references = dynamic
                .references()
                .filter(|&(_, value, _)| sieve[hole(value)]);
            references.for_each(|(place, value, symbol)| {
                // Comparing addresses first spares reading most symbols. The name still counts,
                // since aliases such as `MPI_Send` and `PMPI_Send` share an address.
                let binding = by_real[by_real.partition_point(|&(real, _)| real < value)..]
                    .iter()
                    .take_while(|&&(real, _)| real == value)
                    .find(|(_, binding)| binding.hook.name.text == dynamic.symbol_name(symbol));
                if let Some((_, Binding { hook, copy, .. })) = binding
                    && (!object.is_ours()
                        || dl::HOOKS.as_ptr_range().contains(&ptr::from_ref(hook)))
                    && let Some(word) = pages.word(place)
                {
                    // If the program has just stored another pointer there, that one stays.
                    let new = hook.replacement(*copy);
                    _ = word.compare_exchange(value, new, Ordering::Release, Ordering::Relaxed);
                }
            });
        }
    }
}

fn redirect(
    object: &Object,
    pages: &mut Pages,
    hook: &'static Hook,
    definition: Definition,
) -> Option<Binding> {
    let real = definition.resolve();
    let copy = hook.copy_for(real).or_else(|| hook.copy_for(0))?;
    let target = if definition.is_indirect() {
        resolver_for(hook.replacement(copy))?
    } else {
        hook.replacement(copy)
    };
    let entry = pages.word(definition.entry)?;
    if hook.real(copy) == 0 {
        hook.set_real(copy, real);
        if let Some(on_found) = hook.on_found {
            on_found(copy, &Library::of(object));
        }
    }
    entry.store(target.wrapping_sub(object.bias), Ordering::Release);
    Some(Binding {
        hook,
        copy,
        bias: object.bias,
        original: definition.address,
    })
}

/// An IFUNC resolver that returns `replacement`. The symbol has to stay an IFUNC, because another
/// thread's lookup could see a new type with the old address.
fn resolver_for(replacement: usize) -> Option<usize> {
    static ANSWERS: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];
    extern "C" fn resolver<const N: usize>() -> usize {
        ANSWERS[N].load(Ordering::Acquire)
    }
    macro_rules! resolvers {
        ($($n:literal)*) => { [$(resolver::<$n> as extern "C" fn() -> usize),*] };
    }
    let usable = |answer: &AtomicUsize| [0, replacement].contains(&answer.load(Ordering::Relaxed));
    let index = ANSWERS.iter().position(usable)?;
    ANSWERS[index].store(replacement, Ordering::Release);
    Some(resolvers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)[index] as usize)
}
