//! Reads traces that the generated protobuf code wrote, whole and damaged.

use flate2::{Compression, write::ZlibEncoder};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use protobuf::Message;
use rocsys_reader::limits::{self, Limit};
use rocsys_reader::proto::{self, *};
use rocsys_reader::{Error, Flaw, Kind, Outcome, Trace};
use std::io::Write;
use std::path::Path;

const THREAD: u64 = 2;

fn with<T: Default>(set: impl FnOnce(&mut T)) -> T {
    let mut message = T::default();
    set(&mut message);
    message
}

fn track(uuid: u64, set: impl FnOnce(&mut TrackDescriptor)) -> TracePacket {
    with(|packet: &mut TracePacket| {
        let track = packet.track_descriptor.mut_or_insert_default();
        track.set_uuid(uuid);
        set(track);
    })
}

/// Starts an epoch at `time`, in which name 1 is `name`.
fn epoch(time: u64, name: &str) -> Vec<TracePacket> {
    let text = |text: &str| {
        vec![InternedText {
            iid: Some(1),
            text: Some(text.into()),
            ..Default::default()
        }]
    };
    let start = with(|packet: &mut TracePacket| {
        packet.set_sequence_flags(1);
        let clock = |id| Clock {
            clock_id: Some(id),
            timestamp: Some(time),
            is_incremental: Some(id == 64),
            ..Default::default()
        };
        packet.clock_snapshot.mut_or_insert_default().clocks = vec![clock(6), clock(64)];
        let defaults = packet.trace_packet_defaults.mut_or_insert_default();
        defaults.set_timestamp_clock_id(64);
        defaults
            .track_event_defaults
            .mut_or_insert_default()
            .set_track_uuid(THREAD);
        let interned = packet.interned_data.mut_or_insert_default();
        interned.event_categories = text("hip_api");
        interned.event_names = text(name);
        interned.debug_annotation_names = text("corr_id");
    });
    vec![
        start,
        track(1, |track| track.process.mut_or_insert_default().set_pid(7)),
        track(THREAD, |track| {
            track.thread.mut_or_insert_default().set_tid(8)
        }),
    ]
}

fn event(kind: Kind, delta: u64, set: impl FnOnce(&mut TrackEvent)) -> TracePacket {
    with(|packet: &mut TracePacket| {
        packet.set_timestamp(delta);
        packet.set_sequence_flags(2);
        let event = packet.track_event.mut_or_insert_default();
        event.set_type(kind as u32);
        set(event);
    })
}

fn arg(name: &str, value: u64) -> DebugAnnotation {
    DebugAnnotation {
        name: Some(name.into()),
        uint_value: Some(value),
        ..Default::default()
    }
}

fn begin(delta: u64, extra: &[DebugAnnotation]) -> TracePacket {
    event(Kind::Begin, delta, |event| {
        event.category_iids = vec![1];
        event.set_name_iid(1);
        event.debug_annotations = vec![DebugAnnotation {
            name_iid: Some(1),
            int_value: Some(5),
            ..Default::default()
        }];
        event.debug_annotations.extend_from_slice(extra);
    })
}

fn end(delta: u64) -> TracePacket {
    event(Kind::End, delta, |_| {})
}

fn info(name: &str, argument: DebugAnnotation) -> TracePacket {
    event(Kind::Instant, 0, |event| {
        event.categories = vec!["trace_info".into()];
        event.set_name(name.into());
        event.debug_annotations = vec![argument];
    })
}

fn plain(packets: &[TracePacket]) -> Vec<u8> {
    proto::Trace {
        packet: packets.into(),
        ..Default::default()
    }
    .write_to_bytes()
    .unwrap()
}

fn compress(packets: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(packets).unwrap();
    plain(&[with(|packet: &mut TracePacket| {
        packet.set_compressed_packets(encoder.finish().unwrap())
    })])
}

fn compressed(packets: &[TracePacket], per_chunk: usize) -> Vec<u8> {
    packets
        .chunks(per_chunk)
        .flat_map(|chunk| compress(&plain(chunk)))
        .collect()
}

fn slices_at(path: &Path) -> Result<(Vec<String>, Outcome), Error> {
    let mut rows = Vec::new();
    let outcome = Trace::open(&[path])?.for_each(|batch| {
        for slice in batch
            .slices()
            .filter(|slice| slice.category() != "trace_info")
        {
            let args: Vec<_> = slice
                .args()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            rows.push(format!(
                "{} {} {:?} {}",
                slice.name(),
                slice.start(),
                slice.duration(),
                args.join(",")
            ));
        }
    })?;
    Ok((rows, outcome))
}

fn slices(bytes: &[u8]) -> Result<(Vec<String>, Outcome), Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    slices_at(file.path())
}

fn two_epochs() -> Vec<TracePacket> {
    let result = event(Kind::End, 1, |event| {
        event.debug_annotations = vec![arg("result", 3)]
    });
    [
        epoch(100, "outer"),
        vec![begin(0, &[]), begin(1, &[])],
        epoch(200, "inner"),
        vec![begin(5, &[]), end(5), result],
    ]
    .concat()
}

const TWO_EPOCHS: [&str; 3] = [
    "inner 205 Some(5) corr_id=5",
    "outer 101 Some(110) corr_id=5,result=3",
    "outer 100 None corr_id=5",
];

#[test]
fn slices_cross_epochs_and_chunks() {
    assert_eq!(slices(&plain(&two_epochs())).unwrap().0, TWO_EPOCHS);
    for per_chunk in 1..12 {
        let (rows, outcome) = slices(&compressed(&two_epochs(), per_chunk)).unwrap();
        assert_eq!(rows, TWO_EPOCHS);
        assert_eq!((outcome.processes.len(), outcome.processes[0].pid), (1, 7));
        assert_eq!(outcome.processes[0].span, Some((100, 211)));
    }
}

#[test]
fn threads_keep_file_order() {
    let calls = |index: u64| [epoch(index * 10, "call"), vec![begin(1, &[]), end(2)]].concat();
    let packets: Vec<_> = (0..1000).flat_map(calls).collect();
    let expected: Vec<_> = (0..1000)
        .map(|index| format!("call {} Some(2) corr_id=5", index * 10 + 1))
        .collect();
    assert_eq!(slices(&compressed(&packets, 2)).unwrap().0, expected);
}

#[test]
fn a_service_interleaves_sequences() {
    let on = |sequence, mut packet: TracePacket| {
        packet.set_trusted_packet_sequence_id(sequence);
        packet.set_trusted_uid(0);
        packet
    };
    let foreign = with(|packet: &mut TracePacket| packet.set_sequence_flags(1));
    let packets: Vec<_> = two_epochs()
        .into_iter()
        .flat_map(|packet| [on(1, foreign.clone()), on(2, packet)])
        .collect();
    assert_eq!(slices(&plain(&packets)).unwrap().0, TWO_EPOCHS);
    assert_eq!(slices(&compressed(&packets, 2)).unwrap().0, TWO_EPOCHS);
}

#[test]
fn events_after_dropped_packets_are_counted_not_guessed() {
    let mut after_loss = begin(1, &[]);
    after_loss.set_previous_packet_dropped(true);
    let packets = [
        epoch(0, "a"),
        vec![after_loss, end(1)],
        epoch(50, "b"),
        vec![begin(1, &[]), end(1)],
    ];
    let (rows, outcome) = slices(&plain(&packets.concat())).unwrap();
    assert_eq!(rows, ["b 51 Some(1) corr_id=5"]);
    assert_eq!((outcome.gaps, outcome.skipped), (1, 2));
}

#[test]
fn pieces_are_one_trace_and_each_opens_alone() {
    let folder = tempfile::tempdir().unwrap();
    let first = folder.path().join("app.pftrace");
    for piece in 0..12 {
        let continued = [arg("continued", 1)];
        let mut packets = epoch(100, "long");
        packets.extend([
            info("Trace start", arg("piece", piece)),
            begin(0, &continued[..usize::from(piece > 0)]),
        ]);
        if piece == 11 {
            packets.extend([begin(1, &[]), end(1), end(7)]);
        }
        let path = if piece == 0 {
            first.clone()
        } else {
            Trace::piece_path(&first, piece)
        };
        std::fs::write(path, compressed(&packets, 100)).unwrap();
    }
    for path in [folder.path(), &first] {
        let (rows, outcome) = slices_at(path).unwrap();
        assert_eq!(
            rows,
            ["long 101 Some(1) corr_id=5", "long 100 Some(9) corr_id=5"]
        );
        assert!(!outcome.processes[0].lacks_pieces());
    }
    let (rows, outcome) = slices_at(&folder.path().join("app.11.pftrace")).unwrap();
    assert_eq!(rows[1], "long 100 Some(9) corr_id=5,continued=1");
    assert!(outcome.processes[0].lacks_pieces());
}

#[test]
fn the_ends_of_a_file_say_how_it_was_made() {
    let part = |packet| {
        compressed(
            &[epoch(0, "a"), vec![packet, begin(1, &[]), end(1)]].concat(),
            4,
        )
    };
    let parts = [
        part(info("Trace start", arg("rank", 3))),
        part(end(0)),
        part(info("Trace end", arg("written", 9))),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, parts.concat()).unwrap();
    let outcome = Trace::open(&[&file]).unwrap().heads_and_tails().unwrap();
    assert_eq!(outcome.processes[0].rank(), Some(3));
    assert_eq!(
        outcome.processes[0].end.as_ref().unwrap().number("written"),
        Some(9)
    );
    assert_eq!(outcome.events, 4);
}

#[test]
fn a_cut_off_file_gives_every_whole_packet() {
    let head = compressed(&[epoch(0, "a"), vec![begin(1, &[]), end(1)]].concat(), 5);
    let whole = [head.clone(), compressed(&[begin(1, &[]), end(1)], 2)].concat();
    for length in head.len() + 1..whole.len() {
        let (rows, outcome) = slices(&whole[..length]).unwrap();
        assert_eq!(rows, ["a 1 Some(1) corr_id=5"]);
        assert_eq!(
            (outcome.damage[0].offset, outcome.damage[0].flaw),
            (head.len() as u64, Flaw::CutOff)
        );
    }
}

#[test]
fn other_files_are_refused_by_name() {
    for bytes in [
        &b"{\"traceEvents\": []}"[..],
        b"\nHello",
        b"\n\n\n\n\n\n\n\n\n\n\n\n\n",
        b"\x7fELF",
    ] {
        assert!(
            matches!(slices(bytes), Err(Error::NotATrace(_))),
            "{bytes:?}"
        );
    }
    assert_eq!(slices(b"").unwrap().1.damage[0].flaw, Flaw::Empty);
}

#[test]
fn limits_are_refused() {
    let cycle = [
        epoch(0, "a"),
        vec![track(THREAD, |track| track.set_parent_uuid(THREAD)), end(1)],
    ];
    let long_name = "x".repeat(1 << 20);
    let cases = [
        (compress(&vec![0; limits::PACKET_BYTES + 1]), Limit::Packet),
        (
            compress(&compressed(&two_epochs(), 9)),
            Limit::NestedCompression,
        ),
        (plain(&cycle.concat()), Limit::TrackDepth),
        (
            plain(&[epoch(0, &long_name), vec![begin(1, &[]); 257]].concat()),
            Limit::Open,
        ),
    ];
    for (bytes, expected) in cases {
        assert!(
            matches!(slices(&bytes), Err(Error::PastLimit { limit, .. }) if limit == expected),
            "{expected}"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// The bytes change before they are compressed too, or the checksum would hide them.
    #[test]
    fn changed_bytes_are_read_or_refused(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
        stage in 0..3,
    ) {
        let mut bytes = if stage == 0 { compressed(&two_epochs(), 4) } else { plain(&two_epochs()) };
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        match slices(&if stage == 1 { compress(&bytes) } else { bytes }) {
            Ok((rows, outcome)) => prop_assert!(rows.len() as u64 <= outcome.events),
            Err(error) => prop_assert!(!matches!(error, Error::Io { .. }), "{error}"),
        }
    }
}
