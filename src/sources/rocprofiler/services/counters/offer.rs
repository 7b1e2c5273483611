//! The counters that the SDK has for a GPU.

use std::ffi::{CStr, c_char};

use crate::{
    command::LoadedSdk,
    sources::{
        libraries,
        rocprofiler::{
            sdk::{SUCCESS, Sdk, Status, call},
            services::gpus,
        },
    },
};

pub struct Counter {
    pub id: u64,
    pub name: String,
    pub description: String,
    /// A property of the GPU, for use in expressions.
    is_constant: bool,
}

#[derive(Default)]
#[repr(C)]
struct Info {
    id: u64,
    name: usize,
    description: usize,
    block_and_expression: [usize; 2],
    flags: u8,
}

pub fn counter(sdk: &Sdk, id: u64) -> Result<Counter, String> {
    let mut info = Info::default();
    // SAFETY: that is the first version of a counter's description.
    unsafe {
        call!(
            sdk,
            c"rocprofiler_query_counter_info",
            id,
            1_u32,
            &raw mut info
        )
    }?;
    let text = |address: usize| match address {
        0 => String::new(),
        // SAFETY: the SDK's texts are C strings that it never frees.
        _ => (unsafe { CStr::from_ptr(address as *const c_char) }.to_string_lossy()).into(),
    };
    Ok(Counter {
        id,
        name: text(info.name),
        description: text(info.description),
        is_constant: info.flags & 1 != 0,
    })
}

pub fn of_device(sdk: &Sdk, device: u64) -> Result<Vec<Counter>, String> {
    type Visit = unsafe extern "C" fn(u64, *const u64, usize, *mut Vec<u64>) -> Status;
    unsafe extern "C" fn visit(
        _: u64,
        list: *const u64,
        count: usize,
        ids: *mut Vec<u64>,
    ) -> Status {
        // SAFETY: the SDK lists that many, and the data is the vector below.
        unsafe { (*ids).extend((0..count).map(|at| *list.add(at))) };
        SUCCESS
    }
    let mut ids = Vec::<u64>::new();
    let function = c"rocprofiler_iterate_agent_supported_counters";
    // SAFETY: it takes an agent, and a callback with its data.
    unsafe { call!(sdk, function, device, visit as Visit, &raw mut ids) }?;
    if ids.is_empty() {
        return Err("rocprofiler-sdk knows no counter of it".into());
    }
    ids.into_iter().map(|id| counter(sdk, id)).collect()
}

impl LoadedSdk {
    /// Calls `visit` with an architecture, and the name and description of each of its counters.
    pub fn counters(mut visit: impl FnMut(&str, &str, &str)) -> Result<(), String> {
        let mut loaded = libraries::loaded(&[libraries::SDK]).into_iter();
        let sdk = Sdk::new(loaded.next().ok_or("it is not rocprofiler-sdk")?)?;
        let mut gpus = gpus(&sdk);
        gpus.sort_by(|a, b| a.arch.cmp(&b.arch));
        gpus.dedup_by(|a, b| a.arch == b.arch);
        for gpu in gpus {
            let offer = of_device(&sdk, gpu.handle);
            let mut offer = offer.map_err(|cause| format!("{}: {cause}", gpu.arch))?;
            offer.sort_by(|a, b| a.name.cmp(&b.name));
            for counter in offer.iter().filter(|counter| !counter.is_constant) {
                visit(&gpu.arch, &counter.name, &counter.description);
            }
        }
        Ok(())
    }
}
