//! What each kind of record draws.

use super::{
    State, Timeline,
    canvas::{Row, Track},
    gpu::{Enclosing, Expected, Job, Pending, Replay},
    threads::as_text,
};
use crate::record::{
    CopyLaunch, Definition, GraphLaunch, KernelLaunch, Kind, Launch, Measurement, Record, Work,
};

impl Timeline {
    /// `None` if the record cannot be understood.
    #[inline(always)]
    pub(super) fn draw(&mut self, ring: usize, record: &Record) -> Option<()> {
        let ns = self.state.timebase.ns(record.tick);
        let mut pen = self.pen(ring);
        let before_ns = pen.thread.last_ns;
        let ns = pen.thread.advance_to(ns);
        match record.kind {
            Kind::Begin => pen.begin_call(ns, record.tag.into(), record.body)?,
            Kind::End => pen.end_call(ns, record.body),
            Kind::Push => pen.push_range(ns, record.bytes_after(0)?),
            Kind::Pop => pen.pop_range(ns),
            _ => self.draw_rarer(ring, record, before_ns, ns)?,
        }
        Some(())
    }

    /// `before_ns` is the time of the thread's record before this one.
    #[inline(never)]
    fn draw_rarer(&mut self, ring: usize, record: &Record, before_ns: u64, ns: u64) -> Option<()> {
        let Self {
            canvas,
            catalog,
            state,
            ..
        } = self;
        let (thread, first) = (&state.threads[ring], record.body.first().copied());
        let since_ns = || Some(state.timebase.ns(first?).clamp(before_ns, ns));
        match record.kind {
            Kind::Begin | Kind::End | Kind::Push | Kind::Pop => return None,
            Kind::Mark => self.pen(ring).mark(ns, record.bytes_after(0)?, None),
            Kind::FlowMark => {
                let flow = (first?, *record.body.get(1)? != 0);
                self.pen(ring).mark(ns, record.bytes_after(2)?, Some(flow));
            }
            Kind::Thread => self
                .pen(ring)
                .introduce(first? as u32, record.bytes_after(1)?),
            Kind::Stall => {
                let since_ns = since_ns()?;
                self.pen(ring).stall(since_ns, ns);
            }
            Kind::Lost => {
                let since_ns = since_ns()?;
                self.pen(ring).gap(since_ns, ns, *record.body.get(1)?);
            }
            Kind::RangeStart => {
                let text = as_text(record.bytes_after(1)?).into_owned();
                state
                    .ranges
                    .start(canvas, catalog, first?, thread.tid, ns, text);
            }
            Kind::RangeStop => {
                state
                    .ranges
                    .stop(canvas, catalog, &mut state.gpu.projections, first?, ns);
            }
            Kind::KernelLaunch => {
                let KernelLaunch { launch, work } = *record.fixed()?;
                self.launch_work(ring, ns, launch, Work::Kernel(work));
            }
            Kind::CopyLaunch => {
                let CopyLaunch { launch, work } = *record.fixed()?;
                self.launch_work(ring, ns, launch, Work::Copy(work));
            }
            Kind::GraphLaunch => {
                let GraphLaunch { launch, graph } = *record.fixed()?;
                if !catalog.graphs.knows(graph) {
                    catalog.revision += 1;
                    catalog.graphs.set(graph, true);
                }
                let replay = Replay::new(&catalog.graphs, &mut state.gpu.histories, graph)?;
                self.launch(ring, ns, launch, Expected::Replay(Box::new(replay)));
            }
            Kind::Collective => state.gpu.attach(thread.last_launch, *record.fixed()?),
            Kind::Completion => self.completions.push(*record.fixed()?),
            Kind::Executing => state.gpu.note_executing(ns, record.fixed()?),
            Kind::Gauge => {
                let track = canvas.track(catalog, Track::Gauge(record.tag));
                canvas.sequence.counter(track, ns, f64::from_bits(first?));
            }
            Kind::Sample => self.draw_sample(record)?,
            Kind::SampledThread => self.draw_sampled_thread(ns, record.fixed()?),
            Kind::Measuring => (state.gpu.measurements).expect(*record.body.first_chunk()?, ns),
            Kind::Measured => {
                let measurement = Measurement::decode(record.bytes_after(2)?)?;
                (state.gpu.measurements).insert(*record.body.first_chunk()?, measurement);
            }
            Kind::PcSample => self.draw_pc_sample(record.tag, first?)?,
            Kind::SamplesLost => self.draw_lost_samples(ns, record.tag),
            Kind::Definition => self.define(ns, Definition::decode(record.bytes_after(0)?)?),
        }
        Some(())
    }

    fn launch_work(&mut self, ring: usize, ns: u64, launch: Launch, work: Work) {
        let expected = match launch.target {
            Launch::ANYWHERE | Launch::BATCH => Expected::Anything,
            _ => Expected::Job(Job::of(&self.catalog, work)),
        };
        self.launch(ring, ns, launch, expected);
    }

    fn launch(&mut self, ring: usize, ns: u64, launch: Launch, expected: Expected) {
        let State {
            threads,
            ranges,
            gpu,
            ..
        } = &mut self.state;
        let thread = &mut threads[ring];
        thread.last_launch = launch.correlation;
        let is_queue = launch.target == Launch::QUEUE;
        let (number, agent) = if is_queue {
            (launch.stream as u32, launch.agent)
        } else {
            let stream = thread.stream(&mut self.catalog, launch.stream);
            (stream.number, stream.agent.unwrap_or(launch.agent))
        };
        let mut projections = Enclosing::new();
        ranges.project(thread.tid, &mut gpu.projections, &mut projections);
        thread.project(&mut gpu.projections, &mut projections);
        let row = Row {
            agent,
            number,
            is_queue,
        };
        let pending = Pending::new(ns, thread.tid, row, launch, expected, projections);
        gpu.launch(&mut self.canvas, &self.catalog, pending);
    }
}
