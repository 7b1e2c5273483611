//! From an offset in a code object to its functions and its line.

use addr2line::{
    Context,
    gimli::{Dwarf, EndianSlice, LittleEndian, SectionId},
};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind, read::elf::ElfFile64};

type Section = EndianSlice<'static, LittleEndian>;

#[derive(Default)]
pub struct Lines {
    /// Each one's start, size and symbol, in order.
    functions: Vec<(u64, u64, String)>,
    dwarf: Option<Context<Section>>,
}

#[derive(Default)]
pub struct Place {
    /// The symbols of a function and of those inlined in it, the outermost first.
    pub functions: Vec<String>,
    /// `file:line`.
    pub source: Option<String>,
}

impl Lines {
    /// The debug sections are kept for the life of the process, as the trace's frames are.
    pub fn new(elf: &[u8]) -> Option<Self> {
        let file = ElfFile64::<Endianness>::parse(elf).ok()?;
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let mut functions: Vec<(u64, u64, String)> = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
            .filter_map(|symbol| {
                Some((symbol.address(), symbol.size(), symbol.name().ok()?.into()))
            })
            .collect();
        functions.sort();
        functions.dedup();
        let section = |id: SectionId| {
            let section = file.section_by_name(id.name());
            let bytes = section.map_or(Ok(&[][..]), |section| section.data());
            bytes.map(|bytes| Section::new(bytes.to_vec().leak(), LittleEndian))
        };
        let dwarf = Dwarf::load(section).ok();
        let dwarf = dwarf.and_then(|dwarf| Context::from_dwarf(dwarf).ok());
        Some(Self { functions, dwarf })
    }

    pub fn place(&self, offset: u64) -> Place {
        let mut place = self.debug_place(offset).unwrap_or_default();
        let before = self
            .functions
            .partition_point(|function| function.0 <= offset);
        let function = self.functions[..before].last();
        // Line tables alone give a function no symbol, only a bare name.
        if let Some((.., symbol)) = function.filter(|(start, size, _)| offset - start < *size) {
            place.functions.pop();
            place.functions.push(symbol.clone());
        }
        place.functions.reverse();
        place
    }

    /// With the innermost function first.
    fn debug_place(&self, offset: u64) -> Option<Place> {
        let dwarf = self.dwarf.as_ref()?;
        let location = dwarf.find_location(offset).ok().flatten();
        let mut place = Place {
            functions: Vec::new(),
            source: location.and_then(|at| Some(format!("{}:{}", at.file?, at.line?))),
        };
        let mut frames = dwarf.find_frames(offset).skip_all_loads().ok()?;
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.map(|function| function.name.slice());
            place
                .functions
                .extend(name.map(|name| String::from_utf8_lossy(name).into_owned()));
        }
        Some(place)
    }
}
