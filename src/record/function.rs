//! Traced functions. A call's record holds bare words; its function says what they mean.

use serde::{Deserialize, Serialize};

/// The library that a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Api {
    Hip,
    Hsa,
    Rccl,
    Process,
    Mpi,
    Pthread,
    Numa,
    Vaapi,
    Lock,
}

impl Api {
    pub const COUNT: usize = 16;

    pub fn category(self) -> &'static str {
        match self {
            Self::Hip => "hip_api",
            Self::Hsa => "hsa_api",
            Self::Rccl => "rccl_api",
            Self::Process => "process",
            Self::Mpi => "mpi",
            Self::Pthread | Self::Lock => "pthread",
            Self::Numa => "numa",
            Self::Vaapi => "vaapi",
        }
    }

    /// The id of the function at `index` in this library's table.
    pub const fn function(self, index: usize) -> FunctionId {
        assert!(index < 1 << FunctionId::INDEX_BITS);
        FunctionId((self as u16) << FunctionId::INDEX_BITS | index as u16)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionId(pub u16);

impl FunctionId {
    const INDEX_BITS: u32 = 12;

    pub fn api(self) -> usize {
        usize::from(self.0 >> Self::INDEX_BITS)
    }

    pub fn index(self) -> usize {
        usize::from(self.0) % (1 << Self::INDEX_BITS)
    }
}

/// The tag of a `Begin` record.
#[derive(Clone, Copy)]
pub struct CallTag {
    pub function: FunctionId,
    /// How many pieces of GPU work may each get a flow from this call, [`MAX_FLOWS`] at most.
    pub flows: u8,
}

pub const MAX_FLOWS: u8 = 16;

impl From<FunctionId> for CallTag {
    fn from(function: FunctionId) -> Self {
        Self { function, flows: 0 }
    }
}

impl From<CallTag> for u32 {
    fn from(tag: CallTag) -> Self {
        u32::from(tag.function.0) | u32::from(tag.flows) << 16
    }
}

impl From<u32> for CallTag {
    fn from(tag: u32) -> Self {
        Self {
            function: FunctionId(tag as u16),
            flows: (tag >> 16) as u8,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Known only on return.
    pub results: Vec<Parameter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub kind: WordKind,
}

impl Parameter {
    pub fn new(name: impl Into<String>, kind: WordKind) -> Self {
        let name = name.into();
        Self { name, kind }
    }
}

/// How to read a word. The bits above a narrow value may be anything.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WordKind {
    /// With its width in bits.
    Unsigned(u8),
    Signed(u8),
    Pointer,
    Bool,
    Float,
    Double,
    /// A `hipStream_t`.
    Stream,
    /// The length of text that follows the words.
    Text,
    /// An unsigned number, left out if it is [`ABSENT`].
    Optional,
    /// The correlation id of a call whose flow ends here, or 0. Only for a parameter.
    Cause,
    /// Bytes to add to the process's counter. Only for a result, which is not shown as an argument.
    Sent,
    Received,
}

pub const ABSENT: u64 = u64::MAX;

impl WordKind {
    /// Clears or sign-extends the bits above the value.
    #[inline(always)]
    pub fn widen(self, word: u64) -> u64 {
        let spare = |bits: u8| 64_u32.wrapping_sub(bits.into()) % 64;
        match self {
            Self::Unsigned(bits) => word << spare(bits) >> spare(bits),
            Self::Signed(bits) => ((word << spare(bits)) as i64 >> spare(bits)) as u64,
            Self::Bool => u64::from(word as u8 != 0),
            Self::Float => f64::from(f32::from_bits(word as u32)).to_bits(),
            _ => word,
        }
    }
}
