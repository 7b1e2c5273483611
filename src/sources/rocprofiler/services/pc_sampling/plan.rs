//! Chooses among the ways of sampling that a GPU offers.

use rocsys_settings::{PcInterval, PcMethod};

use crate::sources::rocprofiler::{
    sdk::{SUCCESS, Sdk, Status},
    services::settings,
};

const STOCHASTIC: u32 = 1;
const HOST_TRAP: u32 = 2;
const CYCLES: u32 = 2;
const MICROSECONDS: u32 = 3;
const POWERS_OF_TWO: u64 = 1;

const NOT_IMPLEMENTED: Status = 17;
const INCOMPATIBLE_KERNEL: Status = 28;
const NOT_AVAILABLE: Status = 37;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Offer {
    size: u64,
    pub method: u32,
    pub unit: u32,
    least: u64,
    most: u64,
    flags: u64,
}

impl Offer {
    fn method(&self) -> Option<PcMethod> {
        match self.method {
            STOCHASTIC => Some(PcMethod::Stochastic),
            HOST_TRAP => Some(PcMethod::HostTrap),
            _ => None,
        }
    }

    /// The interval in this offer's unit, if it suits the settings.
    fn interval(&self) -> Option<u64> {
        let interval = match (self.unit, settings().pc_sampling_interval) {
            (MICROSECONDS, Some(PcInterval::Time(time))) => time.as_micros() as u64,
            (CYCLES, Some(PcInterval::Cycles(cycles))) => cycles,
            (MICROSECONDS, None) => self.least.max(1000).min(self.most),
            (CYCLES, None) => self.least.max(1 << 20).min(self.most),
            _ => return None,
        };
        let suits = [PcMethod::Auto, self.method()?].contains(&settings().pc_sampling_method)
            && (self.least..=self.most).contains(&interval)
            && (self.flags != POWERS_OF_TWO || interval.is_power_of_two());
        suits.then_some(interval)
    }

    fn describe(&self) -> Option<String> {
        let unit = match (self.unit, self.flags) {
            (MICROSECONDS, _) => "us",
            (CYCLES, POWERS_OF_TWO) => "cycles, in powers of two",
            (CYCLES, _) => "cycles",
            _ => return None,
        };
        let method = self.method()?.name();
        Some(format!(
            "{method} every {} to {} {unit}",
            self.least, self.most
        ))
    }
}

/// An offer, and the interval to ask of it.
pub fn choose(sdk: &Sdk, device: u64) -> Result<(Offer, u64), String> {
    let mut offers = offers(sdk, device)?;
    offers.sort_by_key(|offer| offer.method != STOCHASTIC);
    let plan = offers
        .iter()
        .find_map(|&offer| Some((offer, offer.interval()?)));
    plan.ok_or_else(|| {
        let offers: Vec<_> = offers.iter().filter_map(Offer::describe).collect();
        match offers.is_empty() {
            true => "it offers no method".into(),
            false => format!("it offers only {}", offers.join(", and ")),
        }
    })
}

fn offers(sdk: &Sdk, device: u64) -> Result<Vec<Offer>, String> {
    type Visit = unsafe extern "C" fn(*const Offer, usize, &mut Vec<Offer>) -> Status;
    type Query = extern "C" fn(u64, Visit, &mut Vec<Offer>) -> Status;
    unsafe extern "C" fn visit(
        list: *const Offer,
        count: usize,
        offers: &mut Vec<Offer>,
    ) -> Status {
        // SAFETY: the SDK lists that many.
        offers.extend((0..count).map(|at| unsafe { *list.add(at) }));
        SUCCESS
    }
    let (function, mut offers) = (
        c"rocprofiler_query_pc_sampling_agent_configurations",
        Vec::new(),
    );
    // SAFETY: that is its type.
    let query: Query = unsafe { sdk.function(function) }?;
    let cause = match query(device, visit, &mut offers) {
        NOT_IMPLEMENTED => {
            "AMD warns that it can freeze the machine; \
             to accept that, set ROCPROFILER_PC_SAMPLING_BETA_ENABLED=1"
        }
        INCOMPATIBLE_KERNEL => "the amdgpu driver is too old for it",
        NOT_AVAILABLE => "it needs a GPU and a driver that have it, and ROCr 1.14 or later",
        status => return sdk.check(function, status).map(|()| offers),
    };
    Err(cause.into())
}
