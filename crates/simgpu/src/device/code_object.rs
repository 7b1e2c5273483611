//! Finds out which kernel a dispatch runs.
//!
//! ROCr loads a code object into a buffer of its own, with the ELF header and the dynamic symbols
//! at its start. A kernel's descriptor has the symbol `<name>.kd`.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use super::Memory;
use super::blit::{Blit, HipLayout};

const HIP_COPY: &str = "__amd_rocclr_copyBuffer";
const HIP_FILL: &str = "__amd_rocclr_fillBufferAligned";

/// What running a kernel does, since its code is never run.
#[derive(Clone, Copy)]
pub enum Behaviour {
    TakesTime,
    TakesFirstArgumentNs,
    Blit(Blit),
}

#[derive(Clone)]
pub struct Kernel {
    pub name: Arc<str>,
    pub behaviour: Behaviour,
}

#[derive(Default)]
pub struct Kernels {
    by_descriptor: BTreeMap<u64, Kernel>,
}

impl Kernels {
    pub fn at(&mut self, descriptor: u64, memory: &Memory) -> Kernel {
        if let Some(kernel) = self.by_descriptor.get(&descriptor) {
            return kernel.clone();
        }
        if let Some((base, image)) = memory.contents_around(descriptor) {
            self.learn(base, Image(image));
        }
        // Only ROCr's own copy and fill shaders lie outside any code object.
        let rocr_blit = || Kernel {
            name: "__rocr_blit".into(),
            behaviour: Behaviour::Blit(Blit::Rocr),
        };
        self.by_descriptor
            .entry(descriptor)
            .or_insert_with(rocr_blit)
            .clone()
    }

    pub fn forget(&mut self, addresses: Range<u64>) {
        self.by_descriptor
            .extract_if(addresses, |_, _| true)
            .for_each(drop);
    }

    fn learn(&mut self, base: u64, image: Image) {
        const KERNARG_BYTES_AT: usize = 8;
        let descriptors = image.descriptors().unwrap_or_default();
        let fill = descriptors.iter().find(|(name, _)| *name == HIP_FILL);
        let layout = fill
            .and_then(|(_, at)| image.number::<4>(at + KERNARG_BYTES_AT))
            .map(HipLayout::of_fill_kernel);
        for (name, at) in descriptors {
            let behaviour = match (name, layout) {
                (HIP_COPY, Some(layout)) => Behaviour::Blit(Blit::HipCopy(layout)),
                (HIP_FILL, Some(layout)) => Behaviour::Blit(Blit::HipFill(layout)),
                _ if name.contains("sim_ns") => Behaviour::TakesFirstArgumentNs,
                _ => Behaviour::TakesTime,
            };
            self.by_descriptor.insert(
                base + at as u64,
                Kernel {
                    name: name.into(),
                    behaviour,
                },
            );
        }
    }
}

/// An ELF file as loaded: it has no sections, and is indexed by virtual address.
#[derive(Clone, Copy)]
struct Image<'a>(&'a [u8]);

impl<'a> Image<'a> {
    fn number<const BYTES: usize>(self, at: usize) -> Option<usize> {
        let bytes = self.0.get(at..)?.first_chunk::<BYTES>()?;
        Some(
            bytes
                .iter()
                .rfold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    }

    /// The tags and values of the dynamic segment.
    fn dynamic_entries(self) -> Option<BTreeMap<usize, usize>> {
        const PROGRAM_HEADER_BYTES: usize = 56;
        self.0.strip_prefix(b"\x7fELF")?;
        let (first, count) = (self.number::<8>(32)?, self.number::<2>(56)?);
        let mut headers = (first..).step_by(PROGRAM_HEADER_BYTES).take(count);
        let dynamic =
            headers.find(|&at| self.number::<4>(at) == Some(libc::PT_DYNAMIC as usize))?;
        let entry = |at| {
            Some((
                self.number::<8>(at).filter(|&tag| tag != 0)?,
                self.number::<8>(at + 8)?,
            ))
        };
        Some(
            (self.number::<8>(dynamic + 16)?..)
                .step_by(16)
                .map_while(entry)
                .collect(),
        )
    }

    /// Each kernel's name, and where its descriptor is.
    fn descriptors(self) -> Option<Vec<(&'a str, usize)>> {
        const DT_HASH: usize = 4;
        const DT_STRTAB: usize = 5;
        const DT_SYMTAB: usize = 6;
        const SYMBOL_BYTES: usize = 24;
        let entries = self.dynamic_entries()?;
        let count = self.number::<4>(entries.get(&DT_HASH)? + 4)?;
        let names = self.0.get(*entries.get(&DT_STRTAB)?..)?;
        let descriptor = |at| {
            let symbol = CStr::from_bytes_until_nul(names.get(self.number::<4>(at)?..)?).ok()?;
            Some((
                symbol.to_str().ok()?.strip_suffix(".kd")?,
                self.number::<8>(at + 8)?,
            ))
        };
        Some(
            (*entries.get(&DT_SYMTAB)?..)
                .step_by(SYMBOL_BYTES)
                .take(count)
                .filter_map(descriptor)
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Backing;

    /// An image whose one kernel has its descriptor at 512.
    fn image(symbol: &str) -> Vec<u8> {
        let mut image = vec![0; 1024];
        let mut put = |at: usize, words: &[u64]| {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            image[at..][..bytes.len()].copy_from_slice(&bytes);
        };
        put(32, &[64, 0, 0, 1]);
        put(64, &[2, 0, 128]);
        put(128, &[4, 192, 5, 300, 6, 200]);
        put(192, &[2 << 32]);
        put(224, &[1, 512]);
        image[..4].copy_from_slice(b"\x7fELF");
        image[301..][..symbol.len()].copy_from_slice(symbol.as_bytes());
        image
    }

    #[test]
    fn a_new_code_object_at_an_old_address_has_its_own_names() {
        let (mut memory, mut kernels) = (Memory::for_test(), Kernels::default());
        for name in ["saxpy", "_Z6sim_nsl"] {
            let image = image(&format!("{name}.kd"));
            let handle = memory.allocate(
                0x1000,
                1024,
                Backing::User {
                    host_address: image.as_ptr() as u64,
                },
            );
            let kernel = kernels.at(0x1000 + 512, &memory);
            assert_eq!(&*kernel.name, name);
            assert_eq!(
                matches!(kernel.behaviour, Behaviour::TakesFirstArgumentNs),
                name != "saxpy"
            );
            kernels.forget(memory.free(handle).unwrap());
        }
    }
}
