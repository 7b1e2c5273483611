//! Chrome's trace event format. A track that is no thread's gets a made-up thread.

use crate::Sink;
use crate::fields::{hexadecimal, integer, json_object, json_text, track_title};
use anyhow::Result;
use foldhash::HashMap;
use rocsys_offline::{exchanges::is_merged_flow, hosts::Pids};
use rocsys_reader::{Batch, Event, Kind, Outcome, Slice, Trace, Track, Value};
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Above every real thread id, and every pid that [`Pids`] makes up.
const FIRST_MADE_UP_TID: i64 = 1 << 24;

#[derive(Default)]
struct Threads {
    pids: Pids,
    /// By track: its pid, its tid and its latest description.
    used: BTreeMap<usize, (i32, i64, Arc<Track>)>,
}

impl Threads {
    /// By track, the `pid` and `tid` of its events.
    fn places(&mut self, examples: HashMap<usize, Event>) -> HashMap<usize, String> {
        let place = |(index, event): (usize, Event)| {
            let (track, pid) = (event.track(), self.pids.of(event.process()));
            let tid = match track.descriptor.thread.tid {
                Some(tid) if tid == i64::from(event.process().pid) => pid.into(),
                Some(tid) => tid,
                None => FIRST_MADE_UP_TID + index as i64,
            };
            if event.kind() != Kind::Counter && !track.name.is_empty() {
                self.used.insert(index, (pid, tid, track.clone()));
            }
            (index, format!(r#","pid":{pid},"tid":{tid}"#))
        };
        BTreeMap::from_iter(examples)
            .into_iter()
            .map(place)
            .collect()
    }
}

struct Events {
    out: Vec<u8>,
    places: HashMap<usize, String>,
}

impl Events {
    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn microseconds(&mut self, ns: u64) {
        integer(&mut self.out, ns / 1000);
        self.out.extend([
            b'.',
            b'0' + (ns / 100 % 10) as u8,
            b'0' + (ns / 10 % 10) as u8,
            b'0' + (ns % 10) as u8,
        ]);
    }

    fn open(&mut self, phase: &str, track: &Track, time: u64, name: &str) {
        self.put(r#"{"ph":"#);
        self.put(phase);
        self.out
            .extend_from_slice(self.places[&track.index].as_bytes());
        self.put(r#","ts":"#);
        self.microseconds(time);
        self.put(r#","name":"#);
        json_text(&mut self.out, name);
    }

    fn close<'a>(&mut self, args: impl Iterator<Item = (&'a str, Value<&'a str>)>) {
        self.put(r#","args":"#);
        json_object(&mut self.out, args);
        self.put("},\n");
    }

    fn add_slice(&mut self, slice: Slice) {
        let phase = match slice.end {
            Some(_) => r#""X""#,
            None if slice.is_instant() => r#""i","s":"t""#,
            None => r#""B""#,
        };
        self.open(phase, slice.track(), slice.start(), slice.name());
        let ns = slice.duration().unwrap_or(0);
        if slice.end.is_some() {
            self.put(r#","dur":"#);
            self.microseconds(ns);
        }
        self.put(r#","cat":"#);
        json_text(&mut self.out, slice.category());
        self.close(slice.args());

        for flow in slice.flows() {
            // `cut` may have left a merged flow's end unmarked.
            let ends = flow.terminates || (slice.is_instant() && is_merged_flow(flow.id));
            let phase = if ends { r#""f","bp":"e""# } else { r#""s""# };
            self.open(phase, slice.track(), slice.start(), "flow");
            self.put(r#","cat":"flow","id":""#);
            hexadecimal(&mut self.out, flow.id);
            self.put("\"},\n");
        }
    }

    fn add(&mut self, batch: &Batch) {
        batch.slices().for_each(|slice| self.add_slice(slice));
        let mut titles = HashMap::default();
        for event in batch.events().filter(|event| event.kind() == Kind::Counter) {
            let title = titles
                .entry(event.track().index)
                .or_insert_with(|| track_title(event.track()));
            self.open(r#""C""#, event.track(), event.time(), title);
            self.close([("value", event.value())].into_iter());
        }
    }
}

pub fn write(trace: &Trace, sink: Sink) -> Result<Outcome> {
    sink(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
    let (threads, order) = (Mutex::new(Threads::default()), Mutex::new(()));
    let outcome = rocsys_offline::read(trace, "converting", |batch, turn| {
        let all = batch
            .events()
            .chain(batch.unfinished().map(|slice| slice.begin));
        let mut examples = HashMap::default();
        for event in all {
            examples.insert(event.track().index, event);
        }
        let mut events = Events {
            out: Vec::new(),
            places: turn.in_order(&threads, |threads| threads.places(examples)),
        };
        events.add(batch);
        turn.in_order(&order, |()| sink(&events.out))
    })?;

    let Threads { mut pids, used } = threads.into_inner().expect("no panic while reading");
    let name = |what, pid: i32, tid: i64, name: &str| {
        json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}).to_string()
    };
    let mut names: Vec<_> = used
        .values()
        .map(|(pid, tid, track)| name("thread_name", *pid, *tid, &track_title(track)))
        .collect();
    for process in outcome.processes.iter().filter(|one| !one.name.is_empty()) {
        let pid = pids.of(process);
        names.push(name("process_name", pid, pid.into(), &process.name));
    }
    sink(format!("{}\n]}}\n", names.join(",\n")).as_bytes())?;
    Ok(outcome)
}
