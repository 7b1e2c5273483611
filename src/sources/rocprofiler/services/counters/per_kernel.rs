//! Counters that are read around each chosen kernel.

use std::{collections::BTreeMap, sync::Mutex};

use super::set::{Reading, Set};
use crate::{
    os::shielded,
    record::Measurement,
    sources::rocprofiler::{
        sdk::{Sdk, Version, call},
        services::{
            kernels::{self, Dispatch},
            lock, measured, spelling,
        },
    },
};

/// A dispatch behind a size, a correlation id and, from 0.5 on, two times. It is passed on the
/// stack, where what follows these fields does no harm.
#[repr(C)]
struct Counted<const WORDS: usize>([u64; WORDS], Dispatch);

/// A reading, with an agent from 0.5 on.
#[repr(C)]
struct Entry<const WORDS: usize>(Reading, [u64; WORDS]);

/// By the SDK's handle of the GPU.
static SETS: Mutex<BTreeMap<u64, Option<Set>>> = Mutex::new(BTreeMap::new());

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    let context = sdk.context()?;
    measured::follow(sdk, context)?;
    let (before, after) = match sdk.version < Version(0, 5, 0) {
        true => (before::<3> as *const (), after::<3, 0> as *const ()),
        false => (before::<5> as *const (), after::<5, 1> as *const ()),
    };
    let names = [
        c"rocprofiler_configure_callback_dispatch_counting_service",
        c"rocprofiler_configure_callback_dispatch_profile_counting_service",
    ];
    // SAFETY: it takes two callbacks, each with its data.
    unsafe {
        call!(
            sdk,
            spelling(sdk, names),
            context,
            before,
            0_usize,
            after,
            0_usize
        )
    }?;
    sdk.start(context)
}

extern "C" fn before<const WORDS: usize>(counted: Counted<WORDS>, configuration: &mut u64) {
    let Dispatch {
        agent, kernel, id, ..
    } = counted.1;
    shielded(|| {
        kernels::chosen(kernel)?;
        let mut sets = lock(&SETS);
        let set = sets.entry(agent).or_insert_with(|| Set::new(agent));
        *configuration = set.as_ref()?.configuration;
        measured::expect(id);
        Some(())
    });
}

unsafe extern "C" fn after<const WORDS: usize, const MORE: usize>(
    counted: Counted<WORDS>,
    entries: *const Entry<MORE>,
    count: usize,
) {
    let Dispatch { agent, id, .. } = counted.1;
    // SAFETY: the SDK passes that many.
    let readings = (0..count).map(|at| unsafe { (*entries.add(at)).0 });
    shielded(|| {
        let totals = lock(&SETS).get_mut(&agent)?.as_mut()?.totals(readings);
        measured::deliver(id, Measurement::Counters(totals));
        Some(())
    });
}
