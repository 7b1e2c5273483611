//! The slices of kernels, copies and graph replays.

use super::{
    Gpu,
    graphs::Replay,
    jobs::{Job, Place},
    pending::{Expected, Pending},
};
use crate::{
    record::{Collective, Completion, Launch},
    timeline::{
        canvas::{Canvas, Meter, Row, Track},
        catalog::Catalog,
        lanes::Lanes,
        sequence::Label,
    },
};

/// What its launch adds to a completion.
#[derive(Default)]
struct Context {
    job: Option<Job>,
    collective: Option<Collective>,
    flow: Option<u64>,
    /// Graph, replay and node.
    position: Option<(u32, u64, u32)>,
}

impl Gpu {
    pub(super) fn draw_work(
        &mut self,
        canvas: &mut Canvas,
        catalog: &Catalog,
        completion: &Completion,
        pending: Option<&mut Pending>,
    ) {
        let Completion {
            correlation, agent, ..
        } = *completion;
        let span @ (begin, end) = (
            completion.begin_ns,
            completion.end_ns.max(completion.begin_ns),
        );
        let row = self.row_of(completion, pending.as_deref());
        let in_replay = pending
            .as_deref()
            .and_then(Pending::replay)
            .map(|_| correlation);
        let (lane, is_enclosed) = self.rows.place(canvas, catalog, row, span, in_replay);
        let track = canvas.track(catalog, Track::Work(row, lane));

        let mut context = Context::default();
        if let Some(pending) = pending {
            self.projections.cover(&pending.projections, row, span);
            context.flow = (!is_enclosed).then(|| pending.next_flow(canvas)).flatten();
            context.collective = pending.collective.as_deref().copied();
            match &mut pending.expected {
                Expected::Job(job) => context.job = Some(*job),
                Expected::Anything => {}
                Expected::Replay(replay) => {
                    if !is_enclosed {
                        replay.lanes.push((row, lane));
                        begin_replay(canvas, track, completion, replay, context.flow.take());
                    }
                    let (number, node) = replay.node(&catalog.graphs, completion);
                    context.job = node.map(|node| node.job);
                    context.collective = node.and_then(|node| node.collective);
                    context.position = Some((replay.graph(), replay.number, number));
                }
            }
        }

        let job = Job::completed(context.job, completion);
        let Canvas {
            sequence, words, ..
        } = canvas;
        let title = match completion.what {
            Completion::MIGRATION => &words.titles.migration,
            _ => job.title(catalog, &words.titles),
        };
        let (keys, label) = (&words.keys, Label::Interned(title));
        sequence.tally();
        let mut event = sequence.begin(track, begin, job.category(words), label);
        event
            .ends_flow(context.flow)
            .number(&keys.corr_id, correlation);
        event
            .number(&keys.agent, agent)
            .number(keys.of_row(row), row.number);
        job.annotate(
            &mut event,
            catalog,
            keys,
            agent,
            context.collective.as_ref(),
        );
        if let Some((graph, replay, node)) = context.position {
            event
                .number(&keys.graph, graph)
                .number(&keys.replay, replay)
                .number(&keys.node, node);
        }
        let measurement = self.measurements.take(completion);
        if let Some(measurement) = &measurement {
            measurement.annotate(&mut event, catalog, keys);
        }
        sequence.end(track, end);
        if let Some(measurement) = &measurement {
            measurement.draw(canvas, catalog, span);
        }
        self.meter(agent, span, job, context.collective);
    }

    fn row_of(&mut self, completion: &Completion, pending: Option<&Pending>) -> Row {
        let (agent, number) = (completion.agent, completion.queue);
        match pending {
            Some(pending) if pending.launch.target != Launch::ANYWHERE => {
                let row = Row {
                    agent,
                    ..pending.row
                };
                // A graph runs its branches on queues of its own.
                if !row.is_queue && pending.replay().is_none() {
                    self.queue_rows.insert((agent, number), row);
                }
                row
            }
            _ => {
                let known = self.queue_rows.get(&(agent, number)).copied();
                known.unwrap_or(Row {
                    agent,
                    number,
                    is_queue: true,
                })
            }
        }
    }

    fn meter(&mut self, agent: u32, span: (u64, u64), job: Job, collective: Option<Collective>) {
        if let Job::Copy { source, bytes, .. } = job
            && source != Place::Nothing
        {
            self.meters.rate(agent, Meter::CopyBandwidth, span, bytes);
        }
        if let Some(collective) = collective {
            self.meters
                .rate(agent, Meter::BusBandwidth, span, collective.bus_bytes);
            self.meters
                .change(agent, Meter::Sent, span.1, collective.sent as i64);
            self.meters
                .change(agent, Meter::Received, span.1, collective.received as i64);
        }
    }

    /// Draws what each queue was running when it was last looked at.
    pub fn draw_executing(&mut self, canvas: &mut Canvas, catalog: &Catalog) {
        for (&(agent, number), &(symbol, since_ns)) in &self.executing {
            let row = Row {
                agent,
                number,
                is_queue: true,
            };
            let (lane, _) = self
                .rows
                .place(canvas, catalog, row, (since_ns, Lanes::OPEN), None);
            let track = canvas.track(catalog, Track::Work(row, lane));
            let Canvas {
                sequence, words, ..
            } = canvas;
            let symbol = catalog.symbol(symbol);
            let name = symbol.map_or(&words.titles.unknown_kernel, |symbol| &symbol.short);
            let mut event = sequence.begin(
                track,
                since_ns,
                &words.categories.executing,
                Label::Interned(name),
            );
            event
                .number(&words.keys.agent, agent)
                .number(&words.keys.queue, number);
            if let Some(symbol) = symbol {
                event.name(&words.keys.symbol, &symbol.exact);
            }
        }
    }
}

fn begin_replay(
    canvas: &mut Canvas,
    track: u64,
    first: &Completion,
    replay: &Replay,
    flow: Option<u64>,
) {
    let Canvas {
        sequence, words, ..
    } = canvas;
    let title = format!("Graph {}", replay.graph());
    sequence
        .begin(
            track,
            first.begin_ns,
            &words.categories.graph_replay,
            Label::Inline(&title),
        )
        .ends_flow(flow)
        .number(&words.keys.corr_id, first.correlation)
        .number(&words.keys.graph, replay.graph())
        .number(&words.keys.replay, replay.number);
}
