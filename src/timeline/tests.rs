//! Random programs against a plain model of what their traces must hold.

use std::collections::BTreeMap;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use rocsys_reader::Trace;
use zerocopy::IntoBytes;

use super::*;
use crate::{output::Bookmark, record::*};

const ORIGIN: u64 = 1_000_000;
const GRAPH: u64 = 0x900;
const GRAPH_NODES: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Launch {
        stream: u64,
    },
    Replay {
        stream: u64,
    },
    Complete(Index, Span),
    /// A second record for a launch that has had its own.
    Repeat(Index, Span),
    /// A record with an id that no launch has.
    Orphan(u64, Span),
    Push,
    Pop,
    Start,
    Stop(Index),
    EndPass,
    /// Goes on from a checkpoint, as recovery does.
    Restore,
}

/// A start and a length, from so few values that many are equal, zero or overlap by 1 ns.
type Span = (u64, u64);

fn step() -> impl Strategy<Value = Step> {
    let time = || (0..4_u64, 0..2_u64).prop_map(|(hundreds, ones)| hundreds * 100 + ones);
    let (span, index, stream) = (
        || (time(), time()),
        any::<Index>,
        || (0..3_u64).prop_map(|n| n * 64),
    );
    prop_oneof![
        5 => stream().prop_map(|stream| Step::Launch { stream }),
        2 => stream().prop_map(|stream| Step::Replay { stream }),
        9 => (index(), span()).prop_map(|(which, span)| Step::Complete(which, span)),
        1 => (index(), span()).prop_map(|(which, span)| Step::Repeat(which, span)),
        1 => (0..2_u64, span()).prop_map(|(id, span)| Step::Orphan(id << 40, span)),
        2 => Just(Step::Push),
        2 => Just(Step::Pop),
        2 => Just(Step::Start),
        2 => index().prop_map(Step::Stop),
        3 => Just(Step::EndPass),
        2 => Just(Step::Restore),
    ]
}

/// A category, a start, a length, and a correlation id or a range's number.
type Drawn = (String, u64, Option<u64>, u64);

#[derive(Default)]
struct Model {
    slices: Vec<Drawn>,
    /// For each launch: when it was made, and whether it is a replay.
    launches: BTreeMap<u64, (u64, bool)>,
    /// A launch's id for each kernel that has no record yet.
    awaited: Vec<u64>,
    finished: Vec<u64>,
    /// Places in `slices`.
    pushed: [Vec<usize>; 3],
    started: Vec<usize>,
}

struct Player {
    timeline: Timeline,
    model: Model,
    /// Ticks are nanoseconds.
    now: u64,
}

fn moment(ns: u64) -> Moment {
    Moment { tick: ns, ns }
}

impl Player {
    fn new(path: &std::path::Path) -> Self {
        let bookmark = Bookmark {
            path: path.into(),
            sequence: 1 << 20,
            piece_size: u64::MAX,
            ..Bookmark::default()
        };
        let state = State::new(77, Timebase::new(moment(ORIGIN), moment(ORIGIN + 1)));
        let timeline = Timeline::new(Catalog::default(), state, Output::open(bookmark).unwrap());
        let mut player = Self {
            timeline,
            model: Model::default(),
            now: ORIGIN + 1,
        };
        let function = Function {
            name: "launch".into(),
            parameters: vec![],
            results: vec![],
        };
        let node = GraphNode {
            work: Work::Kernel(KernelWork::default()),
            collective: None,
        };
        for definition in [
            Definition::Process(Process {
                pid: 1,
                ..Process::default()
            }),
            Definition::Functions(Api::Hip, vec![function]),
            Definition::GraphSet {
                handle: GRAPH,
                is_new: true,
            },
            Definition::GraphNodes(GRAPH, vec![node; GRAPH_NODES]),
        ] {
            player.text(0, Kind::Definition, &[], &definition.encode());
        }
        for ring in [1, 2] {
            player.text(ring, Kind::Thread, &[ring as u64], b"thread");
        }
        player
    }

    fn record(&mut self, ring: usize, kind: Kind, tag: u32, body: &[u8]) {
        let length = body.len().div_ceil(8);
        let mut words = vec![kind.header(tag, length), self.now];
        words.resize(PREFIX_WORDS + length, 0);
        words[PREFIX_WORDS..].as_mut_bytes()[..body.len()].copy_from_slice(body);
        assert_eq!(
            self.timeline.take(ring, &words, |_| false).unwrap(),
            words.len()
        );
    }

    fn text(&mut self, ring: usize, kind: Kind, words: &[u64], text: &[u8]) {
        self.record(
            ring,
            kind,
            text.len() as u32,
            &[words.as_bytes(), text].concat(),
        );
    }

    fn body<B: Body>(&mut self, ring: usize, body: B) {
        self.record(ring, B::KIND, 0, body.as_bytes());
    }

    fn expect(&mut self, category: &str, start: u64, length: Option<u64>, id: u64) {
        self.model.slices.push((category.into(), start, length, id));
    }

    fn launch(&mut self, ring: usize, stream: u64, is_replay: bool) {
        let correlation = self.model.launches.len() as u64 + 1;
        let (function, flows) = (Api::Hip.function(0), if is_replay { MAX_FLOWS } else { 1 });
        let launch = Launch {
            correlation,
            stream,
            agent: 1,
            function: function.0,
            flows,
            target: Launch::STREAM,
        };
        self.record(
            ring,
            Kind::Begin,
            CallTag { function, flows }.into(),
            correlation.as_bytes(),
        );
        match is_replay {
            true => self.body(
                ring,
                GraphLaunch {
                    launch,
                    graph: GRAPH,
                },
            ),
            false => self.body(
                ring,
                KernelLaunch {
                    launch,
                    work: KernelWork::default(),
                },
            ),
        }
        self.expect("hip_api", self.now, Some(2), correlation);
        self.model
            .launches
            .insert(correlation, (self.now, is_replay));
        let kernels = if is_replay { GRAPH_NODES } else { 1 };
        self.model.awaited.extend(vec![correlation; kernels]);
        self.now += 2;
        self.record(ring, Kind::End, 0, &[]);
    }

    fn complete(&mut self, ring: usize, correlation: u64, (start, length): Span) {
        let begin_ns = self.now.next_multiple_of(100) + start;
        let end_ns = begin_ns + length;
        self.body(
            ring,
            Completion {
                correlation,
                begin_ns,
                end_ns,
                agent: 1,
                ..Completion::default()
            },
        );
        self.expect("kernel_dispatch", begin_ns, Some(length), correlation);
    }

    fn open_range(&mut self, ring: usize, kind: Kind) -> usize {
        let place = self.model.slices.len();
        let id = [place as u64];
        let words = if kind == Kind::RangeStart {
            &id[..]
        } else {
            &[]
        };
        self.text(ring, kind, words, place.to_string().as_bytes());
        self.expect("marker_api", self.now, None, place as u64);
        place
    }

    fn close_range(&mut self, place: usize) {
        let (_, start, length, _) = &mut self.model.slices[place];
        *length = Some(self.now - *start);
    }

    fn end_pass(&mut self) {
        self.now += 1;
        self.timeline.start_pass(moment(self.now));
        self.timeline.end_pass();
    }

    fn take(&mut self, ring: usize, step: Step) {
        let model = &mut self.model;
        match step {
            Step::Launch { stream } => self.launch(ring, stream, false),
            Step::Replay { stream } => self.launch(ring, stream, true),
            Step::Complete(which, span) if !model.awaited.is_empty() => {
                let id = model.awaited.remove(which.index(model.awaited.len()));
                if !model.launches[&id].1 {
                    model.finished.push(id);
                }
                self.complete(ring, id, span);
            }
            Step::Repeat(which, span) if !model.finished.is_empty() => {
                let id = *which.get(&model.finished);
                self.complete(ring, id, span);
            }
            Step::Orphan(id, span) => self.complete(ring, id, span),
            Step::Push => {
                let place = self.open_range(ring, Kind::Push);
                self.model.pushed[ring].push(place);
            }
            Step::Pop => {
                if let Some(place) = model.pushed[ring].pop() {
                    self.close_range(place);
                }
                self.record(ring, Kind::Pop, 0, &[]);
            }
            Step::Start => {
                let place = self.open_range(ring, Kind::RangeStart);
                self.model.started.push(place);
            }
            Step::Stop(which) if !model.started.is_empty() => {
                let place = model.started.remove(which.index(model.started.len()));
                self.close_range(place);
                self.record(0, Kind::RangeStop, 0, (place as u64).as_bytes());
            }
            Step::EndPass => self.end_pass(),
            Step::Restore => {
                self.end_pass();
                let saved = rmp_serde::to_vec(&self.timeline.saved()).unwrap();
                let bookmark = self.timeline.output().bookmark().clone();
                // What was written after the checkpoint must leave no mark.
                self.timeline.finish(Ending::Exec, 0);
                let (catalog, state) = rmp_serde::from_slice(&saved).unwrap();
                self.timeline = Timeline::new(catalog, state, Output::open(bookmark).unwrap());
            }
            Step::Complete(..) | Step::Repeat(..) | Step::Stop(_) => {}
        }
    }
}

/// A slice as it was read, with its track and the flows that start and end at it.
struct Read {
    drawn: Drawn,
    track: usize,
    starts: Vec<u64>,
    ends: Vec<u64>,
}

fn read(path: &std::path::Path) -> Vec<Read> {
    let (mut slices, mut latest) = (Vec::new(), BTreeMap::new());
    let outcome = Trace::open(&[path]).unwrap().for_each(|batch| {
        // With this, slices that pair up in file order also nest in time.
        for event in batch
            .events()
            .filter(|event| event.category() != "no_record")
        {
            let before = latest.insert(event.track().index, event.time());
            assert!(
                before <= Some(event.time()),
                "{} goes back in time",
                event.track().name
            );
        }
        slices.extend(batch.slices().map(|slice| {
            let id = slice
                .number("corr_id")
                .or(slice.name().parse().ok())
                .unwrap_or(0);
            let flows = |ends| {
                slice
                    .flows()
                    .filter(|f| f.terminates == ends)
                    .map(|f| f.id)
                    .collect()
            };
            Read {
                drawn: (slice.category().into(), slice.start(), slice.duration(), id),
                track: slice.track().index,
                starts: flows(false),
                ends: flows(true),
            }
        }));
    });
    assert!(outcome.unwrap().damage.is_empty());
    slices
}

fn check_flows(model: &Model, slices: &[Read]) {
    let mut sources = BTreeMap::new();
    for slice in slices {
        assert!(slice.starts.is_empty() || slice.drawn.0 == "hip_api");
        for &flow in &slice.starts {
            assert_eq!(sources.insert(flow, slice.drawn.3), None, "a chain");
        }
    }
    for slice in slices {
        for flow in &slice.ends {
            assert_eq!(
                sources.remove(flow),
                Some(slice.drawn.3),
                "{:?}",
                slice.drawn
            );
        }
    }
    for (&id, &(_, is_replay)) in &model.launches {
        let of = |category: &'static str| {
            slices
                .iter()
                .filter(move |s| s.drawn.3 == id && s.drawn.0 == category)
        };
        if !is_replay {
            let work = of("kernel_dispatch").chain(of("no_record"));
            assert_eq!(work.map(|slice| slice.ends.len()).sum::<usize>(), 1);
            continue;
        }
        assert!(of("graph_replay").all(|replay| replay.ends.len() == 1));
        let span = |slice: &Read| (slice.drawn.1, slice.drawn.1 + slice.drawn.2.unwrap());
        for kernel in of("kernel_dispatch") {
            let encloses = |replay: &Read| {
                replay.track == kernel.track
                    && span(replay).0 <= span(kernel).0
                    && span(kernel).1 <= span(replay).1
            };
            assert!(kernel.ends.is_empty() && of("graph_replay").any(encloses));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn counts_times_nesting_and_flows_match_the_model(
        steps in prop::collection::vec((1..3_usize, 0..3_u64, step()), 0..120),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.pftrace");
        let mut player = Player::new(&path);
        for (ring, pause, step) in steps {
            player.now += pause * 10;
            player.take(ring, step);
        }
        player.end_pass();
        let totals = player.timeline.finish(Ending::Clean, 0);
        let mut model = player.model;
        let expected = (model.slices.len() as u64, 0, model.awaited.len() as u64);
        prop_assert_eq!((totals.written, totals.lost, totals.no_record), expected);

        model.awaited.dedup();
        let marks = model.awaited.iter().map(|&id| ("no_record".into(), model.launches[&id].0, Some(0), id));
        model.slices.extend(marks);
        let slices = read(&path);
        let modelled = ["hip_api", "kernel_dispatch", "marker_api", "no_record"];
        let mut drawn: Vec<_> = slices.iter().map(|slice| slice.drawn.clone()).collect();
        drawn.retain(|drawn| modelled.contains(&drawn.0.as_str()));
        drawn.sort();
        model.slices.sort();
        prop_assert_eq!(&drawn, &model.slices);
        check_flows(&model, &slices);
    }
}
