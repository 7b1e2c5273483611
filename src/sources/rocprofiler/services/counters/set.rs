//! The user's counters on one GPU: their configuration in the SDK, and their tracks.

use std::collections::BTreeMap;

use rocsys_settings::nearest;
use zerocopy::FromBytes;

use super::offer::{self, Counter};
use crate::{
    os::notice,
    record::{Definition, Gauge},
    session,
    sources::{
        new_gauge_id,
        rocprofiler::{
            client::sdk,
            sdk::{Status, call},
            services::{settings, spelling},
        },
    },
};

const EXCEEDS_HW_LIMIT: Status = 38;

/// One instance of a counter, such as that of one shader engine.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Reading {
    instance: u64,
    value: f64,
    dispatch: u64,
    pub user_data: u64,
}

pub struct Set {
    pub configuration: u64,
    /// By the counter's name.
    gauges: BTreeMap<String, u32>,
    /// By instance, as far as they have been seen.
    gauge_of: BTreeMap<u64, Option<u32>>,
}

impl Set {
    /// Tells the user if there can be none. ROCr must be running.
    pub fn new(device: u64) -> Option<Self> {
        let agent = sdk().agent(device)?;
        let (number, arch) = (agent.number, &agent.gpu()?.arch);
        let configured =
            wanted(device, arch).and_then(|counters| Ok((configure(device, &counters)?, counters)));
        let tell = |cause| notice::say(format_args!("no counters on GPU {number}: {cause}"));
        let (configuration, counters) = configured.map_err(tell).ok()?;
        let define = |counter: Counter| {
            let gauge = Gauge {
                agent: Some(number),
                name: counter.name.clone(),
                unit: String::new(),
                description: counter.description,
            };
            let id = new_gauge_id();
            session::define(&Definition::Gauge(id, gauge));
            (counter.name, id)
        };
        Some(Self {
            configuration,
            gauges: counters.into_iter().map(define).collect(),
            gauge_of: BTreeMap::new(),
        })
    }

    /// For each counter, its gauge and the sum of its instances.
    pub fn totals(&mut self, readings: impl IntoIterator<Item = Reading>) -> Vec<(u32, f64)> {
        let mut totals = BTreeMap::new();
        for Reading {
            instance, value, ..
        } in readings
        {
            let find = || self.gauges.get(&name_of(instance)?).copied();
            if let Some(gauge) = *self.gauge_of.entry(instance).or_insert_with(find) {
                *totals.entry(gauge).or_default() += value;
            }
        }
        totals.into_iter().collect()
    }
}

/// What an instance's id encodes depends on the version.
fn name_of(instance: u64) -> Option<String> {
    let mut id = 0_u64;
    // SAFETY: it writes a counter's id.
    unsafe {
        call!(
            sdk(),
            c"rocprofiler_query_record_counter_id",
            instance,
            &raw mut id
        )
    }
    .ok()?;
    Some(offer::counter(sdk(), id).ok()?.name)
}

fn wanted(device: u64, arch: &str) -> Result<Vec<Counter>, String> {
    let mut offer = offer::of_device(sdk(), device)?;
    let mut ids = Vec::new();
    for name in &settings().counters {
        let exact = offer.iter().find(|one| one.name == *name);
        let alike = || offer.iter().find(|one| one.name.eq_ignore_ascii_case(name));
        let counter = exact.or_else(alike).ok_or_else(|| {
            let nearest = &nearest(name, &offer, |one| &one.name).name;
            format!("{arch} has no counter {name:?}; the nearest is {nearest}")
        })?;
        ids.push(counter.id);
    }
    offer.retain(|counter| ids.contains(&counter.id));
    Ok(offer)
}

fn configure(device: u64, counters: &[Counter]) -> Result<u64, String> {
    type Create = unsafe extern "C" fn(u64, *mut u64, usize, &mut u64) -> Status;
    let names = [
        c"rocprofiler_create_counter_config",
        c"rocprofiler_create_profile_config",
    ];
    let (function, mut configuration) = (spelling(sdk(), names), 0);
    let mut ids: Vec<_> = counters.iter().map(|counter| counter.id).collect();
    // SAFETY: that is its type under both names.
    let status = unsafe {
        sdk().function::<Create>(function)?(device, ids.as_mut_ptr(), ids.len(), &mut configuration)
    };
    if status == EXCEEDS_HW_LIMIT {
        let names: Vec<_> = counters.iter().map(|counter| &*counter.name).collect();
        let names = names.join(", ");
        return Err(format!(
            "{names} do not fit one pass; spread them over several runs"
        ));
    }
    sdk().check(function, status).map(|()| configuration)
}
