//! Samples the scenarios of `c/program.c`, with and without privileges and `perf_event_open`.

mod rig;

use std::collections::HashSet;
use std::process::Command;
use std::sync::Mutex;

use rig::Folder;
use rig::Rights::{self, Own, PerfDenied, Unprivileged};

const ALL: [Rights; 3] = [Own, Unprivileged, PerfDenied];

#[derive(Debug)]
struct Sample {
    tid: u64,
    thread: String,
    time: u64,
    weight: u64,
    blocked: bool,
    whole: bool,
    usage: Vec<u64>,
    stack: Vec<String>,
}

#[derive(Default)]
struct Run {
    printed: Vec<u64>,
    /// Function, module, address and build id.
    frames: Vec<Vec<String>>,
    samples: Vec<Sample>,
    messages: String,
    lost: u64,
}

fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .flat_map(str::parse)
        .collect()
}

impl Run {
    fn new(folder: &Folder, scenario: &str, setting: &str, rights: Rights) -> Self {
        println!("{scenario} with {setting} and {rights:?}");
        let (printed, written) = {
            // Timers fire at the kernel's ticks, which a thread that shares its CPU may miss.
            static ALONE: Mutex<()> = Mutex::new(());
            let _alone = ALONE.lock();
            folder.sample(scenario, setting, rights)
        };
        let mut run = Self {
            printed: numbers(&printed),
            ..Self::default()
        };
        for line in written.lines() {
            match line.split('\t').collect::<Vec<_>>()[..] {
                ["message", text] => run.messages += text,
                ["end", lost, _] => run.lost = numbers(lost)[0],
                ["frame", id, ref fields @ ..] => {
                    assert_eq!(id, run.frames.len().to_string());
                    run.frames
                        .push(fields.iter().map(|&field| field.into()).collect());
                }
                [
                    "sample",
                    tid,
                    thread,
                    time,
                    weight,
                    blocked,
                    whole,
                    usage,
                    stack,
                ] => run.samples.push(Sample {
                    tid: numbers(tid)[0],
                    thread: thread.into(),
                    time: numbers(time)[0],
                    weight: numbers(weight)[0],
                    blocked: blocked == "true",
                    whole: whole == "true",
                    usage: numbers(usage),
                    stack: numbers(stack)
                        .iter()
                        .map(|&id| run.frames[id as usize][0].clone())
                        .collect(),
                }),
                _ => panic!("{line}"),
            }
        }
        assert_eq!(
            run.frames.iter().collect::<HashSet<_>>().len(),
            run.frames.len()
        );
        run
    }

    fn within(&self, function: &str) -> impl Iterator<Item = &Sample> {
        self.samples
            .iter()
            .filter(move |sample| sample.calls(function) > 0)
    }

    fn weight(&self, function: &str) -> u64 {
        self.within(function).map(|sample| sample.weight).sum()
    }

    /// A loaded machine may starve the sampler, but what that loses is counted. Timers may then
    /// also miss the first or last few ticks of a function.
    #[track_caller]
    fn assert_weight(&self, function: &str, expected: u64) {
        let (weight, lost) = (self.weight(function), self.lost);
        let missed = u64::from(self.messages.contains("CPU-time timers")) * 40;
        assert!(
            weight + lost + missed >= expected * 7 / 10 && weight <= expected * 13 / 10,
            "{function}: {weight} and {lost} lost, not {expected}"
        );
    }

    #[track_caller]
    fn assert_whole(&self, function: &str, caller: &str) {
        assert!(self.weight(function) > 0, "no sample in {function}");
        for sample in self.within(function) {
            assert!(sample.whole && sample.calls(caller) == 1, "{sample:?}");
        }
    }
}

impl Sample {
    fn calls(&self, function: &str) -> usize {
        self.stack.iter().filter(|name| *name == function).count()
    }
}

fn each_way(scenario: &str, setting: &str) -> [Run; 3] {
    let folder = Folder::new();
    if ["plugins", "churn"].contains(&scenario) {
        for name in ["first", "second"] {
            folder.compile(
                "c++",
                "plugin.cc",
                &format!("-shared -fPIC -DPLUGIN={name} -o {name}.so"),
            );
        }
    }
    ALL.map(|rights| Run::new(&folder, scenario, setting, rights))
}

#[test]
fn hot_functions_have_their_share_and_whole_stacks() {
    for (run, rights) in each_way("hot", "cpu:1000").iter().zip(ALL) {
        assert_eq!(
            run.messages.contains("CPU-time timers"),
            rights == PerfDenied
        );
        for (function, milliseconds, depth) in [("heavy", 300, 200), ("light", 100, 3)] {
            run.assert_weight(function, milliseconds);
            run.assert_whole(function, "main");
            for sample in run.within(function) {
                assert_eq!(
                    (sample.calls("descend"), &*sample.thread),
                    (depth, "program")
                );
                assert!((run.printed[0]..run.printed[1]).contains(&sample.time));
            }
        }
        let usage = &run.within("light").last().unwrap().usage;
        assert!((300_000_000..500_000_000).contains(&usage[0]), "{usage:?}");
        assert!(
            usage[1] > 10 && usage[2] > 0 && usage[3] > 1 << 20,
            "{usage:?}"
        );
    }
}

#[test]
fn addresses_are_those_of_the_file_however_it_is_linked() {
    let folder = Folder::new();
    for linking in ["-pie -fPIE", "-no-pie"] {
        folder.compile(
            "cc",
            "program.c",
            &format!("-o program -pthread -ldl -Wl,--build-id=sha1 {linking}"),
        );
        let run = Run::new(&folder, "handler", "cpu:1000", Own);
        let frame = run.frames.iter().find(|frame| frame[0] == "light").unwrap();
        let found = folder.output(Command::new("addr2line").args(["-fe", &frame[1], &frame[2]]));
        assert_eq!((found.lines().next(), frame[3].len()), (Some("light"), 40));
    }
}

#[test]
fn a_stack_past_the_limit_keeps_its_leaf_and_says_that_it_is_cut() {
    for run in each_way("too_deep", "cpu:1000") {
        run.assert_weight("light", 100);
        assert!(
            run.within("light")
                .all(|sample| !sample.whole && sample.calls("descend") > 250)
        );
    }
}

#[test]
fn later_threads_are_sampled_and_ours_are_not() {
    for run in each_way("threads", "cpu:1000") {
        run.assert_whole("light", "named");
        let threads: HashSet<_> = run
            .within("light")
            .map(|sample| (sample.tid, &*sample.thread))
            .collect();
        assert_eq!(
            Vec::from_iter(threads.iter().map(|thread| thread.1)),
            ["a (b) c"; 3]
        );
        assert_eq!(run.weight("tracers_work"), 0);
    }
}

#[test]
fn threads_shorter_than_a_poll_are_sampled_and_named() {
    let run = Run::new(&Folder::new(), "short_threads", "cpu:1000", Unprivileged);
    run.assert_weight("brief", 225);
    run.assert_whole("brief", "named");
    assert!(run.within("brief").all(|sample| sample.thread == "brief"));
}

#[test]
fn wall_time_shows_where_a_thread_waits() {
    for run in each_way("waits", "wall:1000") {
        run.assert_weight("light", 100);
        for function in ["wait_plainly", "wait_with_frame_pointer"] {
            run.assert_weight(function, 300);
            run.assert_whole(function, "main");
            assert!(run.within(function).any(|sample| sample.blocked));
            assert!(
                run.within(function)
                    .all(|sample| sample.calls("descend") == 0)
            );
        }
    }
}

#[test]
fn no_system_call_is_interrupted() {
    for run in ["cpu:1000", "wall:1000"]
        .into_iter()
        .flat_map(|setting| each_way("system_calls", setting))
    {
        assert!(run.weight("main") > 20);
    }
}

#[test]
fn a_library_loaded_in_the_place_of_another_has_its_own_names() {
    for run in each_way("plugins", "cpu:1000") {
        for function in ["first::work", "second::work"] {
            run.assert_weight(function, 300);
            assert!(
                run.within(function).filter(|sample| sample.whole).count() * 10
                    > run.within(function).count() * 9
            );
        }
    }
}

#[test]
fn loading_throwing_forking_and_a_locked_heap_do_no_harm() {
    for run in each_way("churn", "wall:1000") {
        assert!(run.weight("churn_on_thread") > 0);
        assert_eq!(run.weight("in_child"), 0);
    }
}

#[test]
fn a_pause_has_no_samples_and_no_signals() {
    for run in each_way("paused", "wall:1000") {
        assert_eq!(run.weight("tracers_work"), 0);
        run.assert_weight("light", 100);
    }
}

#[test]
fn stacks_pass_through_signal_handlers() {
    for run in each_way("handler", "cpu:1000") {
        run.assert_whole("light", "main");
    }
}

#[test]
fn page_faults_are_sampled_where_they_happen_or_counted_as_lost() {
    let folder = Folder::new();
    for rights in [Own, Unprivileged] {
        Run::new(&folder, "touch", " Page_Faults :100", rights).assert_weight("touch", 20);
        let flooded = Run::new(&folder, "touch", "page-faults:1", rights);
        flooded.assert_whole("touch", "main");
        assert!(
            flooded.weight("touch") + flooded.lost >= 2000,
            "{} lost",
            flooded.lost
        );
    }
}

#[test]
fn what_cannot_be_sampled_is_explained() {
    let folder = Folder::new();
    for (setting, rights, message) in [
        ("cpu:0", Own, "from 1 to 10000 Hz, not 0"),
        ("wall:10001", Own, "from 1 to 10000 Hz, not 10001"),
        ("cycles:0", Own, "period must be from 1"),
        (
            "cycels:1",
            Own,
            "no perf event `cycels`; the events are cycles, ",
        ),
        (
            "page-faults:1",
            PerfDenied,
            "`page-faults`: Operation not permitted",
        ),
    ] {
        let said = Run::new(&folder, "touch", setting, rights).messages;
        assert!(said.contains(message), "{said}");
    }
    let run = Run::new(&folder, "handler", "cycles:1000000", Own);
    assert_ne!(
        run.weight("light") > 0,
        run.messages
            .contains("this machine cannot sample the perf event `cycles`")
    );
}
