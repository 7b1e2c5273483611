//! Records of GPU work: its launch on the host, and its completion on the device.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Body, Kind};

macro_rules! layouts {
    ($($(#[$doc:meta])* pub struct $name:ident $fields:tt)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(C)]
        pub struct $name $fields

        // A checkpoint saves thousands, and their layout is part of its format anyway.
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_bytes(self.as_bytes())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                Self::read_from_bytes(Deserialize::deserialize(from)?).map_err(D::Error::custom)
            }
        }
    )*};
}

macro_rules! bodies {
    ($($name:ident),*) => {$(
        impl Body for $name {
            const KIND: Kind = Kind::$name;
        }
    )*};
}

bodies!(KernelLaunch, CopyLaunch, GraphLaunch);
bodies!(Collective, Completion, Executing);

/// The `hipStream_t` values that are no handles.
pub const NULL_STREAM: u64 = 0;
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

layouts! {
    /// What all launches have in common.
    pub struct Launch {
        pub correlation: u64,
        /// A `hipStream_t`, or a queue's number if `target` is [`Launch::QUEUE`].
        pub stream: u64,
        /// The thread's current GPU, or the queue's.
        pub agent: u32,
        /// The launching function's id.
        pub function: u16,
        /// As in the call's tag.
        pub flows: u8,
        pub target: u8,
    }

    pub struct KernelWork {
        /// A host function, `hipFunction_t` or kernel object; see `Definition::KernelHandle`.
        pub handle: u64,
        /// In work-items. All 0 if the launch does not tell.
        pub grid: [u32; 3],
        pub workgroup: [u32; 3],
        /// LDS bytes on top of the kernel's own.
        pub dynamic_lds: u64,
    }

    /// One end of a copy.
    pub struct Side {
        pub address: u64,
        /// What the caller claims: an agent's number or one of the constants. It counts only for
        /// an address in no known allocation.
        pub claim: u64,
    }

    pub struct CopyWork {
        pub source: Side,
        pub destination: Side,
        /// 0 if the launch does not tell.
        pub bytes: u64,
    }

    pub struct KernelLaunch {
        pub launch: Launch,
        pub work: KernelWork,
    }

    pub struct CopyLaunch {
        pub launch: Launch,
        pub work: CopyWork,
    }

    pub struct GraphLaunch {
        pub launch: Launch,
        /// The `hipGraphExec_t`.
        pub graph: u64,
    }

    /// The RCCL call that some GPU work serves, or the sum of several.
    pub struct Collective {
        pub bytes: u64,
        pub comm: u64,
        pub seq: u64,
        /// What this rank hands over and takes in.
        pub sent: u64,
        pub received: u64,
        /// The size times the collective's factor: over the kernel's time, the bus bandwidth.
        pub bus_bytes: u64,
        pub ranks: u32,
        /// The id of the RCCL function; of the first, if there are several.
        pub function: u16,
        pub calls: u16,
    }

    /// A kernel's symbol and what its descriptor says.
    pub struct Kernel {
        /// See `Definition::Symbol`. 0 if unknown.
        pub symbol: u32,
        pub lds: u32,
        pub scratch: u32,
        /// Every kernel has some, so 0 means that the descriptor was not seen.
        pub arch_vgpr: u32,
        pub accum_vgpr: u32,
        pub sgpr: u32,
    }

    pub struct Completion {
        /// That of its launch, or 0.
        pub correlation: u64,
        /// In `CLOCK_BOOTTIME`.
        pub begin_ns: u64,
        pub end_ns: u64,
        pub agent: u32,
        pub queue: u32,
        /// One of the constants. The fields below count only where the launch does not tell.
        pub what: u64,
        pub bytes: u64,
        pub kernel: Kernel,
    }

    /// What a hardware queue is running now: a symbol, or 0 for nothing.
    pub struct Executing {
        pub agent: u32,
        pub queue: u32,
        pub symbol: u64,
    }
}

impl Launch {
    pub const STREAM: u8 = 0;
    pub const QUEUE: u8 = 1;
    /// The call makes work on streams that it does not name.
    pub const ANYWHERE: u8 = 2;
    /// The call makes several pieces of work on its stream.
    pub const BATCH: u8 = 3;
}

impl Side {
    pub const UNKNOWN: u64 = u64::MAX;
    pub const HOST: u64 = u64::MAX - 1;
    pub const DEVICE: u64 = u64::MAX - 2;
    /// The source of a fill.
    pub const NOTHING: u64 = u64::MAX - 3;
}

impl Completion {
    pub const KERNEL: u64 = 0;
    pub const FILL: u64 = 1;
    pub const COPY_TO_DEVICE: u64 = 2;
    pub const COPY_TO_HOST: u64 = 3;
    pub const COPY_ON_DEVICE: u64 = 4;
    /// The driver moved pages of managed memory.
    pub const MIGRATION: u64 = 5;
}

/// A kernel or copy, as a call or a graph's node describes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Kernel(KernelWork),
    Copy(CopyWork),
}
