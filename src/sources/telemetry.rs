//! Samples the gauges of the agents and the process, on a thread of its own because reading a
//! driver's files can block.

use std::{thread, time::Duration};

use rocsys_platform::telemetry::Gauges;
use rocsys_settings::Source;

use super::{agents, is_on};
use crate::{
    os,
    record::{Definition, Gauge, Kind},
    session::{self, Recorder},
};

/// A value that has not changed is written again after this many samples, so that every stretch
/// of a trace has one.
const REFRESH_SAMPLES: u32 = 20;

pub fn start() {
    if let Some(settings) = session::settings() {
        let _ = os::thread::spawn_isolated("rocsys-sampler", || run(settings.telemetry_period));
    }
}

fn run(period: Duration) {
    // A gauge keeps its id when the GPUs' gauges join.
    let mut ids: Vec<(Gauge, u32)> = Vec::new();
    while session::is_live() {
        let knows_gpus = agents::are_all_known();
        let mut sampler = Sampler::open(&mut ids);
        while session::is_live() && knows_gpus == agents::are_all_known() {
            if session::is_recording() {
                sampler.sample();
            }
            thread::sleep(period);
        }
    }
}

struct Sampler {
    gauges: Gauges,
    /// For each gauge: its id, its last value, and the samples since that was written.
    states: Vec<(u32, f64, u32)>,
}

impl Sampler {
    fn open(ids: &mut Vec<(Gauge, u32)>) -> Self {
        let gauges = match is_on(Source::Telemetry) {
            true => Gauges::open(&agents::known()),
            false => Gauges::open_load_only(&agents::known()),
        };
        let states = gauges.list().iter().map(|gauge| {
            let gauge = Gauge {
                agent: gauge.agent,
                name: gauge.name.clone(),
                unit: gauge.unit.into(),
                description: String::new(),
            };
            let known = ids.iter().find(|(known, _)| *known == gauge);
            let id = known.map(|&(_, id)| id).unwrap_or_else(|| {
                let id = super::new_gauge_id();
                session::define(&Definition::Gauge(id, gauge.clone()));
                ids.push((gauge, id));
                id
            });
            (id, f64::NAN, 0)
        });
        let states = states.collect();
        Self { gauges, states }
    }

    fn sample(&mut self) {
        let recorder = Recorder::current();
        self.gauges.read(|index, value| {
            let (id, last, age) = &mut self.states[index];
            *age += 1;
            if value != *last || *age >= REFRESH_SAMPLES {
                (*last, *age) = (value, 0);
                recorder.write_words(Kind::Gauge, *id, &[value.to_bits()]);
            }
        });
    }
}
