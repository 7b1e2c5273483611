//! Common Trace Format 1.8: a trace for each process, with a stream for each track, since a stream
//! must be in time order. `ctf.tsdl` declares the layout.

use crate::STAGED;
use crate::fields::{host_folder, track_title};
use anyhow::Result;
use foldhash::HashMap;
use rocsys_offline::output::Staging;
use rocsys_reader::{Event, Kind, Outcome, Process, Trace, Value};
use std::sync::Mutex;

const MAGIC: u32 = 0xc1fc_1fc1;

/// Events of one track, in time order.
struct Run<'a> {
    first: Event<'a>,
    last_time: u64,
    bytes: Vec<u8>,
}

/// A NUL would end the string.
fn string(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().map(|byte| if byte == 0 { b'?' } else { byte }));
    out.push(0);
}

fn encode(out: &mut Vec<u8>, event: Event) {
    out.push(event.kind() as u8);
    out.extend(event.time().to_le_bytes());
    if event.kind() == Kind::Counter {
        return out.extend(event.value().as_f64().unwrap_or(f64::NAN).to_le_bytes());
    }
    let begin = event.slice().map_or(event, |slice| slice.begin);
    string(out, begin.category());
    string(out, begin.name());
    out.extend((event.args().count() as u32).to_le_bytes());
    for (name, value) in event.args() {
        string(out, name);
        let (variant, bits) = match value {
            Value::Bool(value) => (0, value.into()),
            Value::Uint(value) => (0, value),
            Value::Int(value) => (1, value as u64),
            Value::Double(value) => (2, value.to_bits()),
            Value::Pointer(value) => (3, value),
            Value::Text(text) => {
                out.push(4);
                string(out, text);
                continue;
            }
        };
        out.push(variant);
        out.extend(bits.to_le_bytes());
    }
}

#[derive(Default)]
struct Streams {
    /// By process.
    folders: HashMap<usize, String>,
    /// By track, the last time in each of its streams. It has several only if its time went back.
    last_times: HashMap<usize, Vec<u64>>,
}

impl Streams {
    fn append(&mut self, run: &Run, staging: &Staging) -> Result<()> {
        let (track, process) = (run.first.track(), run.first.process());
        let folder = self.folders.entry(process.index).or_insert_with(|| {
            format!(
                "{STAGED}/{}-{}-{}",
                host_folder(process),
                process.original_pid(),
                process.index
            )
        });
        staging.add_folder(folder)?;
        let last_times = self.last_times.entry(track.index).or_default();
        let stream = last_times
            .iter()
            .position(|last| *last <= run.first.time())
            .unwrap_or(last_times.len());
        last_times.resize(last_times.len().max(stream + 1), 0);
        last_times[stream] = run.last_time;
        let name = format!("{folder}/track-{}-{stream}", track.index);
        staging.append(&name, &[], &run.packet())
    }
}

impl Run<'_> {
    fn packet(&self) -> Vec<u8> {
        let (track, mut origin) = (self.first.track(), Vec::new());
        string(&mut origin, &track_title(track));
        origin.extend(track.tid().unwrap_or(0).to_le_bytes());
        let bits = 8
            * (size_of_val(&MAGIC) + size_of::<[u64; 4]>() + origin.len() + self.bytes.len())
                as u64;
        let context = [self.first.time(), self.last_time, bits, bits].map(u64::to_le_bytes);
        [
            &MAGIC.to_le_bytes(),
            context.as_flattened(),
            &origin,
            &self.bytes,
        ]
        .concat()
    }
}

fn metadata(process: &Process) -> String {
    let (host, pid, offset) = (
        host_folder(process),
        process.original_pid(),
        process.wall_offset().unwrap_or(0),
    );
    let rank = process
        .rank()
        .map(|rank| format!(" rank = {rank};"))
        .unwrap_or_default();
    let (seconds, ns) = (
        offset.div_euclid(1_000_000_000),
        offset.rem_euclid(1_000_000_000),
    );
    format!(
        "/* CTF 1.8 */\n\
         env {{ tracer_name = \"rocsys-perfetto\"; hostname = \"{host}\"; vpid = {pid};{rank} }};\n\
         clock {{ name = boottime; freq = 1000000000; offset_s = {seconds}; offset = {ns}; absolute = TRUE; }};\n\n{}",
        include_str!("ctf.tsdl"),
    )
}

pub fn write(trace: &Trace, staging: &Staging) -> Result<Outcome> {
    let streams = Mutex::new(Streams::default());
    let outcome = rocsys_offline::read(trace, "converting", |batch, turn| {
        let (mut runs, mut run_of_track) = (Vec::<Run>::new(), HashMap::default());
        for event in batch.events() {
            let index = run_of_track
                .entry(event.track().index)
                .or_insert(usize::MAX);
            if runs
                .get(*index)
                .is_none_or(|run| run.last_time > event.time())
            {
                *index = runs.len();
                runs.push(Run {
                    first: event,
                    last_time: 0,
                    bytes: Vec::new(),
                });
            }
            runs[*index].last_time = event.time();
            encode(&mut runs[*index].bytes, event);
        }
        turn.in_order(&streams, |streams| {
            runs.iter().try_for_each(|run| streams.append(run, staging))
        })
    })?;
    for (process, folder) in streams
        .into_inner()
        .expect("no panic while reading")
        .folders
    {
        staging.append(
            &format!("{folder}/metadata"),
            &[],
            metadata(&outcome.processes[process]).as_bytes(),
        )?;
    }
    Ok(outcome)
}
