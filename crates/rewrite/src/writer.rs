//! The output of `merge` and `cut`: who is in it, how each piece starts and ends, and its files.

use crate::clocks::Clock;
use crate::encode::{self, Encoder, Head, Identity};
use crate::survey::Survey;
use anyhow::Result;
use rocsys_offline::hosts::Pids;
use rocsys_offline::output::{Staging, ensure_free};
use rocsys_offline::text;
use rocsys_reader::proto::TracePacket;
use rocsys_reader::{DERIVED_MARK, Event, Flow, Process, Trace, Value, wire};
use std::path::{Path, PathBuf};

/// The trace processor needs up to about 400 bytes for each, and so under 2 GB for these.
pub const LOADABLE_EVENTS: u64 = 4_000_000;

/// A process that goes into the output.
pub struct Part {
    pub identity: Identity,
    /// The times of its `Trace start` and `Trace end`.
    pub span: (u64, u64),
    /// What its `Trace start` says besides.
    pub notes: Vec<(&'static str, Value<String>)>,
}

pub struct Writer<'a> {
    survey: &'a Survey,
    /// By process index.
    pub parts: Vec<Option<Part>>,
    order: Vec<usize>,
    /// The wall clock less the output's clock.
    wall_offset: i64,
    output: PathBuf,
    staging: Staging,
}

pub fn head(event: Event) -> Head {
    Head {
        kind: event.kind(),
        time: event.time(),
        track: event.track(),
        category: event.category(),
        name: event.name(),
        stack: event.stack(),
    }
}

impl<'a> Writer<'a> {
    /// `processes` are in the output's order, and `clocks` are by host.
    pub fn new(
        survey: &'a Survey,
        processes: &[&Process],
        clocks: &[Clock],
        output: &Path,
    ) -> Result<Self> {
        let (mut parts, mut pids) = (
            Vec::from_iter(survey.outcome.processes.iter().map(|_| None)),
            Pids::default(),
        );
        for (sequence, &process) in (1..).zip(processes) {
            let clock = clocks[survey.hosts.of_process[process.index]];
            let identity = Identity {
                process: process.clone(),
                pid: pids.of(process),
                sequence,
                clock,
            };
            parts[process.index] = Some(Part {
                identity,
                span: process.span.unwrap_or_default(),
                notes: Vec::new(),
            });
        }
        let reference = survey.hosts.of_process[processes[0].index];
        Ok(Self {
            survey,
            parts,
            order: processes.iter().map(|process| process.index).collect(),
            wall_offset: survey.hosts.hosts[reference]
                .wall_offset
                .saturating_sub(clocks[reference].offset),
            output: output.into(),
            staging: Staging::beside(output)?,
        })
    }

    /// Who an event is written as, unless it is left out. The instants that start and end a trace
    /// are written anew.
    #[inline]
    pub fn owner(&self, event: Event) -> Option<&Identity> {
        let part = self.parts.get(event.track().process)?.as_ref()?;
        let is_rewritten = event.category() == "trace_info" && event.name().starts_with("Trace ");
        (!is_rewritten).then_some(&part.identity)
    }

    pub fn copy(&self, encoder: &mut Encoder, event: Event, flows: impl Iterator<Item = Flow>) {
        if let Some(owner) = self.owner(event) {
            encoder.add(owner, head(event), event.args(), flows);
        }
    }

    fn instants(&self, which: usize) -> impl Iterator<Item = (&Part, Event<'_>)> {
        self.order.iter().filter_map(move |process| {
            Some((
                self.parts[*process].as_ref()?,
                self.survey.instants.get(process)?[which].as_ref()?.kept(),
            ))
        })
    }

    /// What a piece starts with: the mark of a derived file, and each `Trace start` in rank order.
    pub fn opening(&self, piece: u64) -> Vec<u8> {
        let (mut bytes, mut mark, mut encoder) =
            (Vec::new(), TracePacket::new(), Encoder::default());
        let uuid = mark.trace_uuid.mut_or_insert_default();
        uuid.set_msb(DERIVED_MARK);
        uuid.set_lsb(
            std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), piece) as i64,
        );
        encode::nested(&mut bytes, wire::PACKET, &encode::encoded(&mark));
        for (part, start) in self.instants(0) {
            let wall = part
                .identity
                .clock
                .map(part.span.0)
                .saturating_add_signed(self.wall_offset);
            let mut own = vec![
                ("piece", Value::Uint(piece)),
                ("realtime_ns", Value::Uint(wall)),
            ];
            own.extend(part.notes.iter().map(|(name, value)| match value {
                Value::Text(text) => (*name, Value::Text(text.as_str())),
                number => (*name, number.map_text(|_| "")),
            }));
            let kept = start
                .args()
                .filter(|arg| own.iter().all(|new| new.0 != arg.0));
            let head = Head {
                time: part.span.0,
                ..head(start)
            };
            encoder.add(
                &part.identity,
                head,
                kept.chain(own.iter().copied()),
                [].into_iter(),
            );
        }
        [bytes, encoder.finish()].concat()
    }

    pub fn append(&self, piece: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            Ok(())
        } else {
            self.staging.append(&piece.to_string(), &[], bytes)
        }
    }

    /// Ends the last piece, and gives the files their names.
    pub fn finish(self, last_piece: u64, events: u64) -> Result<()> {
        let mut encoder = Encoder::default();
        // An end would vouch for the pieces that were not there.
        for (part, end) in self
            .instants(1)
            .filter(|(part, _)| !part.identity.process.lacks_pieces())
        {
            encoder.add(
                &part.identity,
                Head {
                    time: part.span.1,
                    ..head(end)
                },
                end.args(),
                [].into_iter(),
            );
        }
        self.append(last_piece, &encoder.finish())?;
        let later = (1..=last_piece).map(|piece| Trace::piece_path(&self.output, piece));
        let paths: Vec<_> = [self.output.clone()].into_iter().chain(later).collect();
        paths.iter().try_for_each(|path| ensure_free(path, false))?;
        for (piece, path) in paths.iter().enumerate() {
            self.staging.publish(&piece.to_string(), path)?;
        }
        let pieces = if last_piece > 0 {
            format!(", in {} pieces", paths.len())
        } else {
            String::new()
        };
        let (events, processes) = (
            text::count(events, "event"),
            text::count(self.order.len() as u64, "process"),
        );
        text::say(format_args!(
            "wrote {} ({events} of {processes}{pieces})",
            self.output.display()
        ));
        Ok(())
    }
}
