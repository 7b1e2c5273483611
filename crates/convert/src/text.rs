//! A line for each slice, instant and counter value, with tabs between its fields.

use crate::Sink;
use crate::fields::{hexadecimal, integer, json_value, track_title};
use anyhow::Result;
use foldhash::HashMap;
use rocsys_offline::text::printable;
use rocsys_reader::{Event, Kind, Outcome, Slice, Trace, Value};
use std::sync::Mutex;

#[derive(Default)]
struct Lines {
    out: Vec<u8>,
    /// By track: its host, pid and name.
    places: HashMap<usize, String>,
}

impl Lines {
    fn start(&mut self, event: Event, duration: Option<u64>, category: &str) {
        let (track, process, out) = (event.track(), event.process(), &mut self.out);
        integer(out, event.time());
        out.push(b'\t');
        match duration {
            Some(ns) => integer(out, ns),
            None => out.push(b'-'),
        }
        let place = self.places.entry(track.index).or_insert_with(|| {
            let title = track
                .descriptor
                .thread
                .tid
                .map_or_else(|| track_title(track), |tid| format!("thread {tid}"));
            format!(
                "\t{}\t{}\t{}\t",
                printable(process.host()),
                process.original_pid(),
                printable(&title)
            )
        });
        for text in [
            place,
            &*printable(category),
            "\t",
            &printable(event.name()),
            "\t",
        ] {
            out.extend_from_slice(text.as_bytes());
        }
    }

    fn add_slice(&mut self, slice: Slice) {
        self.start(slice.begin, slice.duration(), slice.category());
        let out = &mut self.out;
        slice.args().for_each(|(name, value)| {
            out.extend_from_slice(printable(name).as_bytes());
            out.push(b'=');
            match value {
                Value::Pointer(address) => hexadecimal(out, address),
                Value::Text(text) => json_value(out, Value::Text(&printable(text))),
                number => json_value(out, number),
            }
            out.push(b' ');
        });
        out.pop_if(|last| *last == b' ');
        out.push(b'\n');
    }

    fn add_counter(&mut self, event: Event) {
        self.start(event, Some(0), "counter");
        self.out.extend_from_slice(b"value=");
        json_value(&mut self.out, event.value());
        self.out.push(b'\n');
    }
}

pub fn write(trace: &Trace, sink: Sink) -> Result<Outcome> {
    sink(b"start_ns\tduration_ns\thost\tpid\ttrack\tcategory\tname\targuments\n")?;
    let order = Mutex::new(());
    rocsys_offline::read(trace, "converting", |batch, turn| {
        let mut lines = Lines::default();
        for event in batch.events() {
            match event.slice() {
                Some(slice) => lines.add_slice(slice),
                None if event.kind() == Kind::Counter => lines.add_counter(event),
                None => {}
            }
        }
        batch.unfinished().for_each(|slice| lines.add_slice(slice));
        turn.in_order(&order, |()| sink(&lines.out))
    })
}
