//! What a trace says about itself: how it was made, and whether it is whole.

use super::{
    Timeline,
    canvas::{Canvas, Track},
    sequence::Label,
};
use crate::output;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Clean,
    /// The process is about to become another program.
    Exec,
    /// The process died, and another one finishes its trace.
    Recovered,
}

#[derive(Debug)]
pub struct Totals {
    /// Events.
    pub written: u64,
    pub lost: u64,
    /// Launches that the runtime reported no work for.
    pub no_record: u64,
    /// Graph replays that lack some of their kernels.
    pub uneven_replays: u64,
    pub failure: Option<output::Error>,
}

impl Timeline {
    pub(super) fn draw_start(&mut self) {
        self.start_is_stale = false;
        let (catalog, ns) = (&self.catalog, self.state.last_ns);
        let track = self.canvas.track(catalog, Track::Tracer);
        let Canvas {
            sequence, words, ..
        } = &mut self.canvas;
        let (keys, process, piece) = (
            &words.keys,
            &catalog.process,
            sequence.output.bookmark().piece,
        );
        let label = Label::Interned(&words.titles.trace_start);
        let mut event = sequence.instant(track, ns, &words.categories.trace_info, label);
        event
            .text(&keys.version, env!("CARGO_PKG_VERSION"))
            .text(&keys.command, &process.command)
            .text(&keys.host, &process.host)
            .number(&keys.pid, process.pid)
            .text(&keys.sources, &process.sources)
            .number(&keys.piece, piece)
            .number(
                &keys.realtime_ns,
                ns.wrapping_add(process.realtime_offset_ns),
            );
        if let Some((rank, ranks)) = catalog.rank {
            event.number(&keys.rank, rank);
            if let Some(ranks) = ranks {
                event.number(&keys.ranks, ranks);
            }
        }
        if let Some(route) = &catalog.route {
            event.text(&keys.route, route);
        }
        if !catalog.libraries.is_empty() {
            event.text(&keys.libraries, &catalog.libraries.join(":"));
        }
    }

    /// Ends the trace after its last pass. `dropped` events never got into a ring.
    pub fn finish(&mut self, ending: Ending, dropped: u64) -> Totals {
        let ns = self.state.last_ns.max(self.state.timebase.latest_ns());
        self.end_pause(ns);
        let gpu = &mut self.state.gpu;
        gpu.finish(&mut self.canvas, &self.catalog);
        if ending == Ending::Recovered {
            gpu.draw_executing(&mut self.canvas, &self.catalog);
        }
        // The last words get an epoch of their own, so that they fit where little else does, and
        // so that a reader finds them without reading the rest.
        self.canvas.sequence.flush();
        self.canvas.sequence.end_epoch();
        let output = &mut self.canvas.sequence.output;
        let mut totals = Totals {
            written: output.bookmark().written_events,
            lost: output.bookmark().lost_events.saturating_add(dropped),
            no_record: gpu.no_record,
            uneven_replays: gpu.uneven_replays,
            failure: output.take_failure(),
        };

        let track = self.canvas.track(&self.catalog, Track::Tracer);
        let Canvas {
            sequence, words, ..
        } = &mut self.canvas;
        let end = match ending {
            Ending::Clean => "clean",
            Ending::Exec => "exec",
            Ending::Recovered => "recovered",
        };
        sequence
            .instant(
                track,
                ns,
                &words.categories.trace_info,
                Label::Interned(&words.titles.trace_end),
            )
            .number(&words.keys.written, totals.written)
            .number(&words.keys.lost, totals.lost)
            .number(&words.keys.no_record, totals.no_record)
            .text(&words.keys.end, end);
        sequence.flush();
        totals.failure = totals.failure.or(sequence.output.take_failure());
        totals
    }
}
