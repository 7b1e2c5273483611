use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rocsys_settings::{OutputPattern, ProcessFacts};

fn process() -> ProcessFacts {
    ProcessFacts {
        tag: "app".into(),
        argv: ["bin/app", "..", "/data/%pid% x"].map(String::from).into(),
        hostname: "node7".into(),
        pid: 42,
        cwd: "/no/where".into(),
        rank: Some(3),
        ranks: Some(8),
        job: Some("991".into()),
        started: UNIX_EPOCH + Duration::from_secs(1_781_524_800),
    }
}

fn expand(pattern: &str, process: &ProcessFacts) -> String {
    let path = OutputPattern::parse(pattern).unwrap().expand(process);
    path.into_os_string().into_string().unwrap()
}

#[test]
fn patterns_expand() {
    for (pattern, name) in [
        ("%tag%-%hostname%-%pid%.pftrace", "app-node7-42"),
        ("./run.1", "run.1"),
        ("out/", "out/app-node7-42"),
        ("%job%/%RANK%of{size}", "991/3of8"),
        ("%h_%p-%j%r.%s", "node7_42-9913.8"),
        ("%rank%%pid%", "342"),
        ("%cwd%/%nid%", "3"),
        ("100%%-$5-{é", "100%-$5-{é"),
        ("%arg1%/%arg9%/%arg2%", "_/_/_data_%pid%_x"),
        ("%argv%", "bin_app_..__data_%pid%_x"),
        ("%argt%", "app_..__data_%pid%_x"),
        ("%args%", "..__data_%pid%_x"),
        ("%env{NO_SUCH_VARIABLE}%/t", "NO_SUCH_VARIABLE-unset/t"),
    ] {
        assert_eq!(
            expand(pattern, &process()),
            format!("/no/where/{name}.pftrace")
        );
    }
    assert!(expand("%launch_date%", &process()).starts_with("/no/where/2026-06-1"));
}

#[test]
fn outside_a_job_nid_is_the_pid() {
    let alone = ProcessFacts {
        rank: None,
        ranks: None,
        job: None,
        ..process()
    };
    assert_eq!(expand("/%nid%-%r-%s-%j", &alone), "/42-0-1-0.pftrace");
}

#[test]
fn variables_may_hold_folders() {
    let home = std::env::var("HOME").unwrap();
    let expected = Path::new(&home).join("a b.pftrace");
    for pattern in ["%env{HOME}%", "$ENV{HOME}", "${HOME}", "%q{HOME}", "~"] {
        assert_eq!(
            Path::new(&expand(&format!("{pattern}/a b"), &process())),
            expected
        );
    }
}

#[test]
fn an_existing_folder_gets_the_default_name() {
    let folder = tempfile::tempdir().unwrap();
    let expected = folder.path().join("app-node7-42.pftrace");
    assert_eq!(
        Path::new(&expand(folder.path().to_str().unwrap(), &process())),
        expected
    );
}

#[test]
fn a_long_command_still_makes_a_legal_name() {
    let process = ProcessFacts {
        argv: vec!["€".repeat(500)],
        ..process()
    };
    assert_eq!(
        expand("/%argv%", &process),
        format!("/{}.pftrace", "€".repeat(33))
    );
}

#[test]
fn a_mistaken_placeholder_is_refused() {
    for (pattern, words) in [
        ("%hostnme%", "the nearest is %hostname%"),
        ("t-%pid", "the nearest is %pid%"),
        ("%pid_%rank%", "the nearest is %pid%"),
        ("{rnak}", "the nearest is %rank%"),
        ("%env{HOME}", "%env{NAME}%"),
        ("%q{}", "%q{NAME}"),
        ("100%", "write %%"),
    ] {
        let message = OutputPattern::parse(pattern).unwrap_err();
        assert!(message.contains(words), "{pattern}: {message}");
    }
}

#[test]
fn the_current_process_describes_itself() {
    let process = ProcessFacts::current();
    let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!(process.hostname, hostname.trim());
    assert!(process.tag.starts_with("output-"));
    let parent = std::os::unix::process::parent_id();
    let expected = format!("/{}-{parent}.pftrace", std::process::id());
    assert_eq!(expand("/%pid%-%ppid%", &process), expected);
}
