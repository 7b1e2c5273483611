//! Recovery from folders with random damage.

use std::{fs, sync::LazyLock};

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use zerocopy::IntoBytes;

use super::*;
use crate::{
    os::clock::Timebase,
    record::*,
    ring::{Channel, Pool},
};

const SEQUENCE: u32 = 0x1234_5678;
const ROUNDS: u64 = 40;
const EVENTS_PER_ROUND: u64 = 4;

/// What a process left that died half-way between a checkpoint and the next.
struct Remains {
    trace: Vec<u8>,
    /// Each file's name and bytes, and how many of those are in use.
    files: Vec<(std::ffi::OsString, Vec<u8>, usize)>,
}

fn record_round(ordered: &mut Channel, thread: &mut Channel, id: u64) {
    let symbol = Definition::Symbol(id as u32, format!("_Z6kernelILi{id}EEvv"));
    ordered.write_bytes(Kind::Definition, &[], &symbol.encode());
    let launch = Launch {
        correlation: id,
        flows: 1,
        ..Launch::default()
    };
    let tag = CallTag {
        function: Api::Hip.function(0),
        flows: 1,
    };
    let kernel = Kernel {
        symbol: id as u32,
        ..Kernel::default()
    };
    let completion = Completion {
        correlation: id,
        begin_ns: id,
        end_ns: id + 5,
        kernel,
        ..Completion::default()
    };
    thread.write_bytes(Kind::Push, &[], b"outer");
    thread.write_bytes(Kind::RangeStart, &[id], b"crossing");
    let mut write = |kind, tag, body: &[u8]| {
        thread.write(kind, tag, body.len() / 8, |words| {
            words.as_mut_bytes().copy_from_slice(body)
        });
    };
    write(
        Kind::Begin,
        tag.into(),
        [id, 8, u64::from_le_bytes(*b"some.txt")].as_bytes(),
    );
    match id % 2 {
        0 => write(
            Kind::KernelLaunch,
            0,
            KernelLaunch {
                launch,
                ..KernelLaunch::default()
            }
            .as_bytes(),
        ),
        _ => write(
            Kind::GraphLaunch,
            0,
            GraphLaunch { launch, graph: 9 }.as_bytes(),
        ),
    }
    write(Kind::End, 0, &[]);
    write(Kind::Completion, 0, completion.as_bytes());
    write(Kind::RangeStop, 0, (id - 1).as_bytes());
    write(Kind::Pop, 0, &[]);
}

static REMAINS: LazyLock<Remains> = LazyLock::new(|| {
    let home = tempfile::tempdir().unwrap();
    let (folder, path) = (
        Folder::create(home.path(), SEQUENCE).unwrap(),
        home.path().join("t.pftrace"),
    );
    let pool: &Pool = Box::leak(Box::new(Pool::new(Some(folder.path().into()))));
    let [mut ordered, mut thread] = [(); 2].map(|()| Channel::open(pool).unwrap());
    let bookmark = Bookmark {
        path: path.clone().into(),
        sequence: SEQUENCE,
        compress: true,
        ..Bookmark::default()
    };
    let state = State::new(5, Timebase::new(Moment::now(), Moment::now()));
    let mut timeline = Timeline::new(Catalog::default(), state, Output::open(bookmark).unwrap());
    let (mut rings, mut saver) = (Vec::new(), Saver::new(folder.path()));
    pool.fetch_consumers(&mut rings);

    let parameters = vec![Parameter::new("path", WordKind::Text)];
    let functions = vec![Function {
        name: "call".into(),
        parameters,
        results: vec![],
    }];
    ordered.write_bytes(
        Kind::Definition,
        &[],
        &Definition::Functions(Api::Hip, functions).encode(),
    );
    thread.greet(7, crate::os::thread::Name::own());
    for id in 1..=ROUNDS {
        record_round(&mut ordered, &mut thread, id);
        if id <= 6 {
            drain::pass(&mut timeline, &mut rings, Some(Moment::now())).unwrap();
        }
        if id <= 4 {
            let positions: Vec<_> = rings.iter().map(Consumer::position).collect();
            saver
                .save(timeline.saved(), timeline.output().bookmark(), &positions)
                .unwrap();
        }
    }
    let file = |entry: fs::DirEntry| {
        let bytes = fs::read(entry.path()).unwrap();
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;
        (entry.file_name(), bytes, used)
    };
    let mut files: Vec<_> = fs::read_dir(folder.path())
        .unwrap()
        .flatten()
        .map(file)
        .collect();
    files.sort();
    Remains {
        trace: fs::read(path).unwrap(),
        files,
    }
});

#[derive(Clone, Debug)]
enum Damage {
    Byte(Index, u8),
    Word(Index, u64),
    /// Among the first bytes, where a file's header is.
    Header(usize, u8),
    Cut(Index),
    Missing,
}

fn damage() -> impl Strategy<Value = Damage> {
    let word = prop_oneof![Just(0), Just(u64::MAX), 0..4096_u64, any::<u64>()];
    prop_oneof![
        8 => any::<(Index, u8)>().prop_map(|(at, byte)| Damage::Byte(at, byte)),
        8 => (any::<Index>(), word).prop_map(|(at, word)| Damage::Word(at, word)),
        2 => (0..32_usize, any::<u8>()).prop_map(|(at, byte)| Damage::Header(at, byte)),
        1 => any::<Index>().prop_map(Damage::Cut),
        1 => Just(Damage::Missing),
    ]
}

fn recover_with(damages: &[(Index, Damage)]) -> Option<Totals> {
    let home = tempfile::tempdir().unwrap();
    let (folder, path) = (
        Folder::create(home.path(), SEQUENCE).unwrap(),
        home.path().join("t.pftrace"),
    );
    fs::write(&path, &REMAINS.trace).unwrap();
    'files: for (place, (name, bytes, used)) in REMAINS.files.iter().enumerate() {
        let (mut bytes, mut length) = (bytes.clone(), bytes.len());
        for (_, damage) in damages
            .iter()
            .filter(|(file, _)| file.index(REMAINS.files.len()) == place)
        {
            match *damage {
                Damage::Byte(at, byte) => bytes[at.index(*used)] = byte,
                Damage::Word(at, word) => {
                    bytes[at.index(used / 8) * 8..][..8].copy_from_slice(word.as_bytes())
                }
                Damage::Header(at, byte) => bytes[at] = byte,
                Damage::Cut(at) => length = at.index(*used),
                Damage::Missing => continue 'files,
            }
        }
        fs::write(folder.path().join(name), &bytes[..length]).unwrap();
    }
    let outcome = recovery::recover(home.path(), SEQUENCE, Some(&path));
    assert_eq!(folder.path().exists(), outcome.is_err());
    folder.remove();
    match outcome {
        Ok(recovered) => {
            assert!(fs::read(&path).unwrap() != REMAINS.trace);
            Some(recovered.unwrap().totals)
        }
        Err(_) => {
            assert!(
                fs::read(&path).unwrap() == REMAINS.trace,
                "a refusal changed the trace"
            );
            None
        }
    }
}

#[test]
fn a_sound_folder_gives_every_event_once() {
    let totals = recover_with(&[]).unwrap();
    assert_eq!(
        (totals.written, totals.lost),
        (ROUNDS * EVENTS_PER_ROUND, 0)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_ends_in_a_recovery_or_leaves_the_trace_alone(
        damages in prop::collection::vec((any::<Index>(), damage()), 1..6),
    ) {
        let written = recover_with(&damages).map_or(0, |totals| totals.written);
        // Damage can turn a record that is no event into one.
        prop_assert!(written <= ROUNDS * EVENTS_PER_ROUND + damages.len() as u64);
    }
}
