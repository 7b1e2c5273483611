//! Reads the dynamic section of an object that the loader has mapped.

use libc::Elf64_Sym;
use std::ffi::CStr;
use std::{mem, slice};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_FINI: usize = 13;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;
const STT_FUNC: u8 = 2;
const STT_TLS: u8 = 6;
const STT_GNU_IFUNC: u8 = 10;
const VERSYM_HIDDEN: u16 = 0x8000;

/// A symbol's name with its GNU hash.
#[derive(Clone, Copy, PartialEq)]
pub struct Name<'a> {
    hash: u32,
    pub text: &'a CStr,
}

impl<'a> Name<'a> {
    pub const fn new(text: &'a CStr) -> Self {
        let mut hash = 5381u32;
        let mut bytes = text.to_bytes();
        while let [byte, rest @ ..] = bytes {
            hash = hash.wrapping_mul(33).wrapping_add(*byte as u32);
            bytes = rest;
        }
        Self { hash, text }
    }

    fn sysv_hash(self) -> u32 {
        self.text.to_bytes().iter().fold(0, |hash: u32, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ ((hash >> 24) & 0xf0)) & 0x0fff_ffff
        })
    }
}

#[repr(C)]
struct Rela {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A symbol that an object defines.
#[derive(Clone, Copy)]
pub struct Definition {
    /// Where the symbol table keeps `address`, less the object's bias.
    pub entry: usize,
    pub address: usize,
    pub is_default_version: bool,
    kind: u8,
}

impl Definition {
    pub fn is_function(self) -> bool {
        self.kind == STT_FUNC || self.is_indirect()
    }

    /// Whether `address` is an IFUNC resolver, which returns the function.
    pub fn is_indirect(self) -> bool {
        self.kind == STT_GNU_IFUNC
    }

    /// What the loader binds references to.
    pub fn resolve(self) -> usize {
        if !self.is_indirect() {
            return self.address;
        }
        // SAFETY: on x86-64 a resolver takes no arguments, and its object is relocated.
        unsafe { mem::transmute::<usize, extern "C" fn() -> usize>(self.address)() }
    }
}

/// The addresses of an object's tables; 0 for one that it lacks.
#[derive(Default)]
pub struct Dynamic {
    bias: usize,
    strings: usize,
    symbols: usize,
    versions: usize,
    gnu_hash: usize,
    sysv_hash: usize,
    fini: usize,
    relocations: usize,
    relocation_bytes: usize,
    relative_count: usize,
    plt_relocations: usize,
    plt_relocation_bytes: usize,
}

impl Dynamic {
    /// # Safety
    /// `section` must be the dynamic section of an object loaded at `bias`, which stays loaded
    /// while the result, or anything taken from it, is in use.
    pub unsafe fn read(bias: usize, section: usize) -> Self {
        let mut this = Self {
            bias,
            ..Self::default()
        };
        for index in 0.. {
            let [tag, value] = this.item::<[usize; 2]>(section, index);
            // The loader adds the bias in place, unless the section is read-only as in the vDSO.
            let address = value.wrapping_add(if value < bias { bias } else { 0 });
            match tag {
                0 => break,
                DT_STRTAB => this.strings = address,
                DT_SYMTAB => this.symbols = address,
                DT_VERSYM => this.versions = address,
                DT_GNU_HASH => this.gnu_hash = address,
                DT_HASH => this.sysv_hash = address,
                DT_FINI => this.fini = bias.wrapping_add(value),
                DT_RELA => this.relocations = address,
                DT_RELASZ => this.relocation_bytes = value,
                DT_RELACOUNT => this.relative_count = value,
                DT_JMPREL => this.plt_relocations = address,
                DT_PLTRELSZ => this.plt_relocation_bytes = value,
                _ => {}
            }
        }
        this
    }

    fn item<T: Copy>(&self, table: usize, index: usize) -> T {
        // SAFETY: the object is loaded, and its tables are followed just as the loader does.
        unsafe { (table as *const T).add(index).read_unaligned() }
    }

    pub fn symbol_name(&self, index: usize) -> &CStr {
        let offset = self.item::<Elf64_Sym>(self.symbols, index).st_name as usize;
        // SAFETY: a symbol's name is a terminated string in the string table.
        unsafe { CStr::from_ptr((self.strings + offset) as *const _) }
    }

    /// Visits the definition of `name` in each symbol version.
    pub fn definitions(&self, name: Name, mut visit: impl FnMut(Definition)) {
        self.hash_chain(name, |index| {
            let symbol: Elf64_Sym = self.item(self.symbols, index);
            let kind = symbol.st_info & 0xf;
            // An executable's canonical PLT entry has an address, but no section.
            if symbol.st_shndx != 0 && kind != STT_TLS && self.symbol_name(index) == name.text {
                visit(Definition {
                    entry: self.symbols
                        + index * size_of::<Elf64_Sym>()
                        + mem::offset_of!(Elf64_Sym, st_value),
                    address: self.bias.wrapping_add(symbol.st_value as usize),
                    is_default_version: self.versions == 0
                        || self.item::<u16>(self.versions, index) & VERSYM_HIDDEN == 0,
                    kind,
                });
            }
        });
    }

    pub fn default_definition(&self, name: Name) -> Option<Definition> {
        let mut default = None;
        self.definitions(name, |definition| {
            if definition.is_default_version {
                default = Some(definition);
            }
        });
        default
    }

    /// Visits the indices of the symbols that may be called `name`.
    fn hash_chain(&self, name: Name, mut visit: impl FnMut(usize)) {
        let word = |table, index| self.item::<u32>(table, index) as usize;
        if self.gnu_hash != 0 {
            let [bucket_count, first_symbol, filter_words, shift] =
                self.item::<[u32; 4]>(self.gnu_hash, 0).map(|n| n as usize);
            let hash = name.hash as usize;
            let filter = self.gnu_hash + 16;
            let bits = (1 << (hash % 64)) | (1 << ((hash >> shift) % 64));
            if bucket_count == 0
                || self.item::<u64>(filter, (hash / 64) & (filter_words - 1)) & bits != bits
            {
                return;
            }
            let buckets = filter + 8 * filter_words;
            let mut index = word(buckets, hash % bucket_count);
            while index != 0 {
                let link = word(buckets, bucket_count + index - first_symbol);
                if link | 1 == hash | 1 {
                    visit(index);
                }
                index = if link & 1 == 0 { index + 1 } else { 0 };
            }
        } else if self.sysv_hash != 0 && word(self.sysv_hash, 0) != 0 {
            let bucket_count = word(self.sysv_hash, 0);
            let mut index = word(self.sysv_hash, 2 + name.sysv_hash() as usize % bucket_count);
            while index != 0 {
                visit(index);
                index = word(self.sysv_hash, 2 + bucket_count + index);
            }
        }
    }

    /// The words that the loader fills with a symbol's address: where each is, what it holds now,
    /// and the symbol's index.
    pub fn references(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let table = |address: usize, bytes: usize| match address {
            0 => &[][..],
            // SAFETY: the dynamic section gives this address and size.
            _ => unsafe {
                slice::from_raw_parts(address as *const Rela, bytes / size_of::<Rela>())
            },
        };
        // Relative relocations come first and are the great majority; none names a symbol.
        table(self.relocations, self.relocation_bytes)
            .iter()
            .skip(self.relative_count)
            .chain(table(self.plt_relocations, self.plt_relocation_bytes))
            .filter(|rela| {
                matches!(
                    rela.kind,
                    R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT
                )
            })
            .map(|rela| {
                let place = self.bias.wrapping_add(rela.offset);
                (place, self.item(place, 0), rela.symbol as usize)
            })
    }

    /// The address of `add rsp, 8; ret` in the `_fini` that the C runtime gives each object.
    pub fn fini_epilogue(&self) -> Option<usize> {
        const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
        const BODY: [u8; 9] = [0x48, 0x83, 0xec, 0x08, 0x48, 0x83, 0xc4, 0x08, 0xc3];
        let holds = |at, code: &[u8]| (0..code.len()).all(|i| self.item::<u8>(at, i) == code[i]);
        if self.fini == 0 {
            return None;
        }
        let body = self.fini + if holds(self.fini, &ENDBR64) { 4 } else { 0 };
        holds(body, &BODY).then_some(body + 4)
    }
}
