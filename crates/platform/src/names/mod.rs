//! Turns a kernel's symbol into a label for its slice.

mod outline;
mod prune;

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use outline::{Namespaces, Outline};

/// The most characters in a C++ kernel's label.
pub const LONGEST_LABEL: usize = 120;
/// A name up to this long keeps its namespaces.
const KEPT_WHOLE: usize = 60;
/// Allows templates 60 deep. An unoptimised demangler takes ten times the stack per level.
const DEEPEST_RECURSION: u32 = if cfg!(debug_assertions) { 96 } else { 512 };
/// Back-references let a short symbol stand for a name of any length.
const LONGEST_DEMANGLED: usize = 256 * 1024;

/// The kernel's name without its return type and parameters, in at most [`LONGEST_LABEL`]
/// characters. A label that leaves out template arguments ends in a digest of the symbol, so
/// different kernels keep different labels. A name that is not mangled stays whole.
///
/// Call it on a thread with an 8 MiB stack.
pub fn short_kernel_name(symbol: &str) -> String {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    if !symbol.starts_with("_Z") {
        return symbol.into();
    }
    let Some(name) = demangle(symbol) else {
        return cut(symbol, symbol);
    };
    if let Some(label) = prune::whole(&Outline::parse(&name, Namespaces::Keep), KEPT_WHOLE) {
        return label;
    }
    let outline = Outline::parse(&name, Namespaces::Drop);
    prune::whole(&outline, LONGEST_LABEL).unwrap_or_else(|| {
        let digest = digest(symbol);
        match prune::most_telling(&outline, LONGEST_LABEL - digest.len()) {
            Some(label) => label + &digest,
            None => cut(&name, symbol),
        }
    })
}

fn demangle(symbol: &str) -> Option<String> {
    let parsing = ParseOptions::default().recursion_limit(DEEPEST_RECURSION);
    let printing = DemangleOptions::new().no_return_type().no_params();
    let printing = printing.recursion_limit(DEEPEST_RECURSION);
    // After a dot come the compiler's own suffixes, such as `.intern.<hash>`.
    let mangled = symbol.split('.').next()?;
    let parsed = Symbol::new_with_options(mangled.as_bytes(), &parsing).ok()?;
    let mut name = BoundedText(String::new());
    let printed = parsed.structured_demangle(&mut name, &printing);
    // The start of an overlong name still makes a label.
    (printed.is_ok() || name.0.len() > LONGEST_DEMANGLED).then_some(name.0)
}

struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > LONGEST_DEMANGLED {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// `text`, or as much of its start as fits beside the symbol's digest.
fn cut(text: &str, symbol: &str) -> String {
    if text.len() <= LONGEST_LABEL {
        return text.into();
    }
    let digest = digest(symbol);
    let kept = text.floor_char_boundary(LONGEST_LABEL - digest.len() - 1);
    format!("{}…{digest}", &text[..kept])
}

/// FNV-1a, which unlike the standard hasher is the same in every build, so traces compare.
fn digest(symbol: &str) -> String {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = symbol.bytes().fold(0x811c_9dc5, step);
    format!(" #{:06x}", (hash >> 24 ^ hash) & 0xff_ffff)
}
