//! The values of the settings of hardware counters, PC sampling and thread trace.

use std::time::Duration;

use wildmatch::WildMatch;

use crate::{Error, Settings, Source, values, words};

/// What one value of a counter covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterScope {
    Kernel,
    Device,
}

impl CounterScope {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        words::choose(text, &[("kernel", Self::Kernel), ("device", Self::Device)])
    }
}

/// The kernels to measure. With no pattern it takes all.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelFilter(Vec<WildMatch>);

impl KernelFilter {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let pattern = |item| WildMatch::new_case_insensitive(&without_spaces(item));
        Ok(Self(items(text)?.into_iter().map(pattern).collect()))
    }

    /// `name` is what the trace calls the kernel.
    pub fn takes(&self, name: &str, symbol: &str) -> bool {
        let name = without_spaces(name);
        let template = name.split('<').next().unwrap_or_default();
        let matches = |text| self.0.iter().any(|pattern| pattern.matches(text));
        self.0.is_empty() || [&name, template, symbol].into_iter().any(matches)
    }
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Splits a list whose items may hold spaces, and commas between brackets.
fn items(text: &str) -> Result<Vec<&str>, String> {
    let mut depth = 0;
    let separates = |c| {
        depth += i32::from("([<".contains(c)) - i32::from(")]>".contains(c));
        depth == 0 && ",;\n".contains(c)
    };
    let items = text.split(separates).map(str::trim);
    let items = items.filter(|item| !item.is_empty()).collect();
    match depth {
        0 => Ok(items),
        _ => Err("its brackets do not pair up".into()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PcMethod {
    Auto,
    HostTrap,
    Stochastic,
}

impl PcMethod {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let methods = [Self::Auto, Self::HostTrap, Self::Stochastic];
        words::choose(text, &methods.map(|method| (method.name(), method)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::HostTrap => "host-trap",
            Self::Stochastic => "stochastic",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PcInterval {
    Time(Duration),
    Cycles(u64),
}

impl PcInterval {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().strip_suffix("cycles") {
            Some(count) => values::count(count.trim()).map(Self::Cycles),
            None if values::has_time_unit(text) => values::time(text, "1 us").map(Self::Time),
            None => Err("write a time such as 500 us, or a count such as 65536 cycles".into()),
        }
    }
}

impl Settings {
    pub(crate) fn check_hardware(&self) -> Result<(), Error> {
        let is_on = |source| self.sources.contains(source);
        let (counts, traces) = (is_on(Source::Counters), is_on(Source::Att));
        let names_counters = !self.counters.is_empty();
        let is_per_kernel = traces || (counts && self.counter_scope == CounterScope::Kernel);
        let (setting, need) = if Source::HARDWARE.into_iter().filter(|&s| is_on(s)).count() > 1 {
            ("each of counters, pc-sampling and att", "a run of its own")
        } else if counts && !names_counters {
            ("source counters", "names in the setting counters")
        } else if names_counters && !counts {
            ("a list of counters", "+counters in the setting sources")
        } else if traces && self.kernel_filter.0.is_empty() {
            ("source att", "kernels in the setting kernel_filter")
        } else if is_per_kernel && !is_on(Source::Kernel) {
            ("measuring kernels", "kernel in the setting sources")
        } else {
            return Ok(());
        };
        Err(Error::Lacking { setting, need })
    }
}
