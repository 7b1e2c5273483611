//! An ELF file's unwind tables and function names.

use std::ops::{Deref, Range};
use std::{cell::OnceCell, fs::File, rc::Rc};

use framehop::ExplicitModuleSectionInfo;
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// A shared part of a mapped file, or of a copy of memory.
#[derive(Clone)]
pub struct Bytes(Rc<dyn AsRef<[u8]>>, Range<usize>);

impl Bytes {
    pub fn new(all: impl AsRef<[u8]> + 'static) -> Self {
        let length = all.as_ref().len();
        Self(Rc::new(all), 0..length)
    }

    pub fn map(path: &str) -> Option<Self> {
        // Opening a device can have effects.
        std::fs::metadata(path).ok().filter(|file| file.is_file())?;
        // SAFETY: the program runs code from this file, so it relies on it staying as it is too.
        unsafe { Mmap::map(&File::open(path).ok()?) }
            .ok()
            .map(Self::new)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.0).as_ref()[self.1.clone()]
    }
}

/// Addresses are the file's own.
pub struct Image {
    pub bytes: Bytes,
    pub build_id: Vec<u8>,
    symbols: OnceCell<Symbols>,
}

impl Image {
    pub fn parse(bytes: Bytes) -> Option<Self> {
        let build_id = Elf::parse(&bytes)
            .ok()?
            .build_id()
            .ok()
            .flatten()
            .unwrap_or_default()
            .to_vec();
        Some(Self {
            bytes,
            build_id,
            symbols: OnceCell::new(),
        })
    }

    /// The addresses of the ELF header, and of the code that is mapped from `offset`.
    pub fn addresses_of_header_and(&self, offset: u64) -> Option<(u64, u64)> {
        let elf = Elf::parse(&self.bytes).ok()?;
        let mut loaded = elf
            .elf_program_headers()
            .iter()
            .filter(|segment| segment.p_type(LittleEndian) == object::elf::PT_LOAD)
            .peekable();
        let shift = |segment: &object::elf::ProgramHeader64<_>| {
            segment
                .p_vaddr(LittleEndian)
                .wrapping_sub(segment.p_offset(LittleEndian))
        };
        let header = shift(loaded.peek()?);
        let code = loaded.find(|segment| {
            let (start, size) = segment.file_range(LittleEndian);
            segment.p_flags(LittleEndian).contains(object::elf::PF_X)
                && offset < start.saturating_add(size)
        })?;
        Some((header, shift(code).wrapping_add(offset)))
    }

    fn section(&self, name: &str) -> Option<(Range<u64>, Bytes)> {
        let elf = Elf::parse(&self.bytes).ok()?;
        let section = elf.section_by_name(name)?;
        section.data().ok()?;
        let (start, size) = section.file_range()?;
        let bytes = Bytes(
            self.bytes.0.clone(),
            start as usize..(start + size) as usize,
        );
        Some((
            section.address()..section.address().checked_add(size)?,
            bytes,
        ))
    }

    pub fn unwind_tables(&self) -> ExplicitModuleSectionInfo<Bytes> {
        let (eh_frame_svma, eh_frame) = self.section(".eh_frame").unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = self.section(".eh_frame_hdr").unzip();
        ExplicitModuleSectionInfo {
            base_svma: 0,
            text_svma: self.section(".text").map(|text| text.0),
            text: None,
            stubs_svma: None,
            stub_helper_svma: None,
            got_svma: None,
            unwind_info: None,
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            debug_frame: None,
            text_segment_svma: None,
            text_segment: None,
        }
    }

    /// From the unwinder's search table, which stripped files have too.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        const VERSION_AND_ENCODINGS: &[u8] = &[1, 0x1b, 0x03, 0x3b];
        let (table, bytes) = self.section(".eh_frame_hdr")?;
        let (entries, _) = bytes
            .strip_prefix(VERSION_AND_ENCODINGS)?
            .get(8..)?
            .as_chunks::<8>();
        let start = |entry: &[u8; 8]| {
            table
                .start
                .wrapping_add_signed((i64::from_le_bytes(*entry) as i32).into())
        };
        entries[..entries.partition_point(|entry| start(entry) <= address)]
            .last()
            .map(start)
    }

    pub fn symbols_are_read(&self) -> bool {
        self.symbols.get().is_some()
    }

    pub fn function_name(&self, address: u64) -> Option<String> {
        let read = || Symbols::read(self.debug_file().unwrap_or_else(|| self.bytes.clone()));
        self.symbols.get_or_init(read).name(address).map(demangle)
    }

    /// Where distributions install the symbols that they strip.
    fn debug_file(&self) -> Option<Bytes> {
        let hex: String = self
            .build_id
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let (folder, name) = hex.split_at_checked(2)?;
        Bytes::map(&format!("/usr/lib/debug/.build-id/{folder}/{name}.debug"))
    }
}

struct Function {
    start: u32,
    size: u32,
    name: u32,
}

struct Symbols {
    /// By address.
    functions: Vec<Function>,
    names: Option<Bytes>,
}

impl Symbols {
    fn read(bytes: Bytes) -> Self {
        let Ok(elf) = Elf::parse(&bytes) else {
            return Self {
                functions: vec![],
                names: None,
            };
        };
        let (symbols, names) = match elf.symbol_table() {
            Some(_) => (elf.symbols(), ".strtab"),
            None => (elf.dynamic_symbols(), ".dynstr"),
        };
        let functions =
            symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
        let mut functions: Vec<_> = functions
            .filter_map(|symbol| {
                Some(Function {
                    start: symbol.address().try_into().ok()?,
                    size: symbol.size().try_into().ok()?,
                    name: symbol.elf_symbol().st_name.get(LittleEndian),
                })
            })
            .collect();
        functions.sort_unstable_by_key(|function| function.start);
        let names = Image::parse(bytes.clone())
            .and_then(|image| image.section(names))
            .map(|section| section.1);
        Self { functions, names }
    }

    fn name(&self, address: u64) -> Option<&str> {
        let before = &self.functions[..self
            .functions
            .partition_point(|function| u64::from(function.start) <= address)];
        let start = before.last()?.start;
        let aliases = before
            .iter()
            .rev()
            .take_while(|function| function.start == start);
        let covering = aliases.filter(|function| address - u64::from(start) < function.size.into());
        let names = covering.filter_map(|function| {
            let name = self.names.as_ref()?.get(function.name as usize..)?;
            // After an `@` comes the symbol's version.
            str::from_utf8(name.split(|byte| b"\0@".contains(byte)).next()?).ok()
        });
        // `read` rather than `__GI___libc_read`.
        names.min_by_key(|name| (name.starts_with('_'), name.len()))
    }
}

fn demangle(symbol: &str) -> String {
    // Rust's older mangling is a valid C++ one that ends in a hash.
    match rustc_demangle::try_demangle(symbol) {
        Ok(name) => format!("{name:#}"),
        Err(_) => rocsys_platform::names::short_kernel_name(symbol),
    }
}

#[test]
fn names_are_demangled() {
    let symbols = [
        "main",
        "_ZN2at6native3addEid",
        "_ZN4core3fmt5write17h0123456789abcdefE",
    ];
    assert_eq!(
        symbols.map(demangle),
        ["main", "at::native::add", "core::fmt::write"]
    );
}
