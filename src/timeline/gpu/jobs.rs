//! One kernel or copy: what its launch promised, joined with what its completion reports.

use serde::{Deserialize, Serialize};

use crate::{
    record::{Collective, Completion, FunctionId, Kernel, KernelWork, Side, Work},
    timeline::{
        catalog::Catalog,
        sequence::{Details, Name},
        words::{Keys, Titles, Words},
    },
};

/// Work as it was launched, with handles and addresses resolved while they were valid.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Job {
    Kernel(Kernel, KernelWork),
    Copy {
        source: Place,
        destination: Place,
        bytes: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Unknown,
    /// The source of a fill.
    Nothing,
    /// Pageable memory.
    Host,
    /// The GPU that does the copy.
    Device,
    Cpu(u32),
    Gpu(u32),
}

impl Place {
    fn of(catalog: &Catalog, side: Side) -> Self {
        let of_agent = |agent| match catalog.is_cpu(agent) {
            true => Self::Cpu(agent),
            false => Self::Gpu(agent),
        };
        match (side.claim, catalog.owner(side.address)) {
            (Side::NOTHING, _) => Self::Nothing,
            (_, Some(agent)) => of_agent(agent),
            (Side::HOST, _) => Self::Host,
            (Side::DEVICE, _) => Self::Device,
            (claim, _) => claim.try_into().map_or(Self::Unknown, of_agent),
        }
    }

    fn is_on_host(self) -> bool {
        matches!(self, Self::Host | Self::Cpu(_))
    }

    fn or(self, other: Self) -> Self {
        if self == Self::Unknown { other } else { self }
    }

    fn agent(self, catalog: &Catalog, gpu: u32) -> u32 {
        match self {
            Self::Cpu(agent) | Self::Gpu(agent) => agent,
            Self::Host => catalog.near_cpu(gpu),
            Self::Device | Self::Unknown | Self::Nothing => gpu,
        }
    }
}

impl Job {
    pub fn of(catalog: &Catalog, work: Work) -> Self {
        match work {
            Work::Kernel(work) => {
                let kernel = catalog.kernel_handles.get(&work.handle);
                Self::Kernel(kernel.copied().unwrap_or_default(), work)
            }
            Work::Copy(work) => Self::Copy {
                source: Place::of(catalog, work.source),
                destination: Place::of(catalog, work.destination),
                bytes: work.bytes,
            },
        }
    }

    /// All that a completion says by itself.
    pub fn reported(completion: &Completion) -> Self {
        let (source, destination) = match completion.what {
            Completion::KERNEL => return Self::Kernel(completion.kernel, KernelWork::default()),
            Completion::FILL => (Place::Nothing, Place::Device),
            Completion::COPY_TO_DEVICE => (Place::Host, Place::Device),
            Completion::COPY_TO_HOST => (Place::Device, Place::Host),
            _ => (Place::Device, Place::Device),
        };
        let bytes = completion.bytes;
        Self::Copy {
            source,
            destination,
            bytes,
        }
    }

    /// The launch knows sizes and directions best: HIP reports some copies with the wrong
    /// direction and no size. The completion knows best which kernel ran.
    pub fn completed(launched: Option<Self>, completion: &Completion) -> Self {
        match (launched, Self::reported(completion)) {
            (Some(Self::Kernel(launched, work)), Self::Kernel(ran, _)) => {
                // Two modules may hold kernels of one name, which only the handle tells apart.
                let is_exact = launched.symbol == ran.symbol && launched.arch_vgpr > 0;
                Self::Kernel(
                    if is_exact || ran.symbol == 0 {
                        launched
                    } else {
                        ran
                    },
                    work,
                )
            }
            (
                Some(Self::Copy {
                    source,
                    destination,
                    bytes,
                }),
                Self::Copy {
                    source: from,
                    destination: to,
                    bytes: reported,
                },
            ) => Self::Copy {
                source: source.or(from),
                destination: destination.or(to),
                bytes: if bytes > 0 { bytes } else { reported },
            },
            (_, reported) => reported,
        }
    }

    /// The runtime may do such a copy without the GPU, and then reports nothing.
    pub fn may_skip_the_gpu(&self) -> bool {
        let may_be_host = |place: Place| place.is_on_host() || place == Place::Unknown;
        matches!(*self, Self::Copy { source, destination, .. }
            if may_be_host(source) && may_be_host(destination))
    }

    pub fn title<'a>(&self, catalog: &'a Catalog, titles: &'a Titles) -> &'a Name {
        match *self {
            Self::Kernel(kernel, _) => catalog
                .symbol(kernel.symbol)
                .map_or(&titles.unknown_kernel, |s| &s.short),
            Self::Copy {
                source: Place::Nothing,
                ..
            } => &titles.fill,
            Self::Copy {
                source,
                destination,
                ..
            } => match (source.is_on_host(), destination.is_on_host()) {
                (true, true) => &titles.host_to_host,
                (true, false) => &titles.host_to_device,
                (false, true) => &titles.device_to_host,
                (false, false) => &titles.device_to_device,
            },
        }
    }

    pub fn category<'a>(&self, words: &'a Words) -> &'a Name {
        match self {
            Self::Kernel(..) => &words.categories.kernel_dispatch,
            Self::Copy { .. } => &words.categories.memory_copy,
        }
    }

    pub fn annotate(
        &self,
        event: &mut Details,
        catalog: &Catalog,
        keys: &Keys,
        gpu: u32,
        collective: Option<&Collective>,
    ) {
        match *self {
            Self::Kernel(kernel, work) => {
                annotate_kernel(event, catalog, keys, kernel, work);
                if let Some(collective) = collective {
                    event.number(&keys.bytes, collective.bytes);
                }
            }
            Self::Copy {
                source,
                destination,
                bytes,
            } => {
                event.number(&keys.bytes, bytes);
                event.number(&keys.src_agent, source.agent(catalog, gpu));
                event.number(&keys.dst_agent, destination.agent(catalog, gpu));
                if source.is_on_host() || destination.is_on_host() {
                    event.flag(&keys.pinned, ![source, destination].contains(&Place::Host));
                }
            }
        }
        if let Some(collective) = collective {
            annotate_collective(event, catalog, keys, collective);
        }
    }
}

fn annotate_kernel(
    event: &mut Details,
    catalog: &Catalog,
    keys: &Keys,
    kernel: Kernel,
    work: KernelWork,
) {
    if let Some(symbol) = catalog.symbol(kernel.symbol) {
        event.name(&keys.symbol, &symbol.exact);
    }
    let knows_launch = work.grid != [0; 3];
    if knows_launch {
        let ([x, y, z], [group_x, group_y, group_z]) = (work.grid, work.workgroup);
        event
            .number(&keys.grid_x, x)
            .number(&keys.grid_y, y)
            .number(&keys.grid_z, z);
        event.number(&keys.workgroup_x, group_x);
        event.number(&keys.workgroup_y, group_y);
        event.number(&keys.workgroup_z, group_z);
    }
    if kernel.arch_vgpr > 0 {
        if knows_launch {
            event.number(&keys.lds, work.dynamic_lds.wrapping_add(kernel.lds.into()));
        }
        event.number(&keys.scratch, kernel.scratch);
        event.number(&keys.arch_vgpr, kernel.arch_vgpr);
        event.number(&keys.accum_vgpr, kernel.accum_vgpr);
        event.number(&keys.sgpr, kernel.sgpr);
    }
}

fn annotate_collective(
    event: &mut Details,
    catalog: &Catalog,
    keys: &Keys,
    collective: &Collective,
) {
    if let Some((_, function)) = catalog.function(FunctionId(collective.function)) {
        event.name(&keys.collective, &function.as_value);
    }
    event.number(&keys.comm, collective.comm);
    event.number(&keys.seq, collective.seq);
    event.number(&keys.ranks, collective.ranks);
    if collective.calls > 1 {
        event.number(&keys.fused, collective.calls);
    }
}
