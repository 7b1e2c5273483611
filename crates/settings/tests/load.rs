use std::path::Path;
use std::time::Duration;

use rocsys_settings::{KeepLast, Route, Settings, Source};

fn load(flags: &[(&str, &str)], environment: &[(&str, &str)]) -> Result<Settings, String> {
    let flags: Vec<_> = flags.iter().map(|(n, v)| (*n, v.to_string())).collect();
    let environment = environment.iter().map(|(n, v)| (n.into(), v.into()));
    Settings::load_from(&flags, environment).map_err(|error| error.to_string())
}

fn with(name: &str, value: &str) -> Settings {
    load(&[(name, value)], &[]).unwrap()
}

fn from_file(content: impl AsRef<[u8]>) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let settings = load(&[("config", file.path().to_str().unwrap())], &[])?;
    Ok(Settings {
        config: None,
        ..settings
    })
}

#[track_caller]
fn assert_refused(result: Result<Settings, String>, words: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
    assert_eq!(message.lines().count(), 1, "{message:?}");
}

#[test]
fn defaults() {
    let settings = load(&[], &[("PATH", "/bin"), ("ROCSYS_PERFETTO", "1")]).unwrap();
    assert_eq!(settings, Settings::default());
    assert_eq!(
        settings.output.to_string(),
        "%tag%-%hostname%-%pid%.pftrace"
    );
    assert_eq!(settings.piece_size, 512_000_000);
    assert_eq!(settings.telemetry_period, Duration::from_millis(50));
    assert_eq!(settings.recovery_dir, Path::new("/dev/shm"));
    assert_eq!(settings.route, Route::Auto);
    assert!(settings.compress && !settings.quiet);
    for &source in Source::ALL {
        assert_eq!(settings.sources.contains(source), source.is_default());
        assert!(!settings.sources.named(source));
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "output = 'file'\npiece_size = '1MB'\nquiet = true").unwrap();
    let environment = [
        ("ROCSYS_PERFETTO_CONFIG", file.path().to_str().unwrap()),
        ("ROCSYS_PERFETTO_OUTPUT", "variable"),
        ("Rocsys_Perfetto_PieceSize", "2MB"),
        ("ROCSYS_PERFETTO_QUIET", " "),
        ("ROCSYS_PERFETTO_RUN_DIR", "/run/1"),
    ];
    let settings = load(&[("output", "flag")], &environment).unwrap();
    assert_eq!(settings.output.to_string(), "flag");
    assert_eq!(settings.piece_size, 2_000_000);
    assert!(settings.quiet);
    assert_eq!(settings.run_dir.unwrap(), Path::new("/run/1"));
}

#[test]
fn values_are_read_as_people_type_them() {
    for (on, off) in [
        ("1", "0"),
        ("TRUE", "False"),
        (" On\r", "off\n"),
        ("yes", "N"),
    ] {
        assert!(with("quiet", on).quiet && !with("compress", off).compress);
    }
    for text in [
        "1500000",
        "1_500_000",
        "1.5MB",
        " 1.5 mb ",
        "1500k",
        "1.5e6",
    ] {
        assert_eq!(with("piece-size", text).piece_size, 1_500_000, "{text}");
    }
    assert_eq!(with("Piece Size", "2 GiB").piece_size, 2 << 30);
    for text in ["250ms", "0.25 S", "250000 µs", "250 milliseconds"] {
        assert_eq!(
            with("telemetry_period", text).telemetry_period.as_millis(),
            250
        );
    }
    assert_eq!(with("route", " Direct").route, Route::Direct);
    assert!(with("recovery_dir", "rings").recovery_dir.is_absolute());
    let home = std::env::home_dir().unwrap();
    assert_eq!(with("recovery_dir", "~/r").recovery_dir, home.join("r"));
}

#[test]
fn backends_ranks_and_limits() {
    let backend = with("backend", "System + FILE").backend;
    assert!(backend.file && backend.system && !backend.in_process);
    let kept = |text| with("keep_last", text).keep_last.unwrap();
    assert_eq!(kept("2 min"), KeepLast::Time(Duration::from_secs(120)));
    assert_eq!(kept("2mb"), KeepLast::Bytes(2_000_000));
    assert!(with("delay", "0").delay.is_zero());
    let chosen = |text| {
        let ranks = with("ranks", text).ranks;
        Vec::from_iter((0..10).filter(|&rank| ranks.contains(rank)))
    };
    assert_eq!(chosen("0 - 3, 8"), [0, 1, 2, 3, 8]);
    assert_eq!((chosen("All").len(), chosen("none").len()), (10, 0));
}

#[test]
fn source_lists() {
    let sources = |text| with("sources", text).sources;
    for text in [
        "hip,copy",
        "COPY; Hip",
        " hip : copy,",
        "hip+copy",
        "hip hsa copy -hsa",
    ] {
        assert_eq!(sources(text).to_string(), "hip,copy", "{text}");
    }
    for text in ["+hsa,-hip", "- hip, + hsa", "-hip +hsa", "default,hsa,-hip"] {
        let sources = sources(text);
        assert!(sources.named(Source::Hsa) && sources.contains(Source::Hsa));
        assert!(sources.contains(Source::Copy) && !sources.named(Source::Copy));
        assert!(!sources.contains(Source::Hip) && !sources.named(Source::Hip));
    }
    assert!(sources("+telemetry").named(Source::Telemetry));
    let in_all = Source::ALL.len() - Source::HARDWARE.len();
    assert_eq!(sources("all").iter().count(), in_all);
}

#[test]
fn a_bad_value_is_named_with_its_remedy() {
    for (name, value, words) in [
        ("sources", "hip,kernels", "the nearest is kernel"),
        ("sources", "hip,-hip", "nothing to record"),
        ("sources", "hip,+", "must follow"),
        ("route", "dirct", "the nearest is direct"),
        ("quiet", "ture", "the nearest is true"),
        ("quiet", "-1", "on or off"),
        (
            "piece_size",
            "512",
            "--piece-size cannot be \"512\": the least is 64 KB",
        ),
        ("piece_size", "-1GB", "the least is"),
        ("piece_size", "1,5 GB", "a point for decimals"),
        ("piece_size", "1e30", "too large"),
        ("piece_size", "NaN", "one number"),
        ("piece_size", "5 MBs", "the nearest is MB"),
        ("telemetry_period", "50", "add a unit"),
        ("telemetry_period", "0s", "the least is 1 ms"),
        ("backend", "sytsem", "the nearest is system"),
        ("backend", "inprocess", "needs a file"),
        ("trace_config", "a.textproto", "needs inprocess"),
        ("keep_last", "5m", "5 min, or a size"),
        ("keep_last", "5", "5 min, or a size"),
        ("delay", "-1s", "the least is 0"),
        ("ranks", "3-1", "rising ranges"),
        ("ranks", "-1", "rising ranges"),
        ("output", " ", "a value is needed"),
        ("output", "a\nb", "control character"),
        ("config", "/no/such/file", "No such file"),
        ("outptu", "a", "the nearest is --output"),
    ] {
        assert_refused(load(&[(name, value)], &[]), words);
    }
}

#[test]
fn an_unknown_variable_is_named() {
    assert_refused(
        load(&[], &[("ROCSYS_PERFETTO_SOURCE", "hip")]),
        "ROCSYS_PERFETTO_SOURCE is not a setting; the nearest is ROCSYS_PERFETTO_SOURCES",
    );
}

#[test]
fn a_file_is_read_as_people_save_it() {
    let expected = load(
        &[
            ("sources", "hip,copy"),
            ("piece_size", "1MB"),
            ("quiet", "on"),
        ],
        &[],
    );
    for text in [
        "sources = ['hip', 'copy']\npiece_size = 1_000_000\nquiet = true\n",
        "\u{feff}# Mine\r\n  Sources='HIP copy'\r\n\r\nPIECE-SIZE = 1e6\r\nQuiet = 1",
        "ROCSYS_PERFETTO_SOURCES = 'hip;copy'\n'piece size' = ' 1 mb '\nquiet = 'Yes'",
    ] {
        assert_eq!(from_file(text), expected, "{text}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    assert_refused(
        from_file("\nouptut = 'a'"),
        "line 2) is not a setting; the nearest is output",
    );
    assert_refused(
        from_file("\n\nquiet = on"),
        "line 3: string values must be quoted",
    );
    assert_refused(from_file("quiet =\u{a0}true"), r"quiet =\u{a0}true");
    assert_refused(from_file("[tracer]\nquiet = true"), "no [section]");
    assert_refused(from_file("quiet = true\nQuiet = false"), "different values");
    assert_refused(from_file("config = 'other.toml'"), "cannot name another");
    assert_refused(from_file(b"\xff\xfeq\0"), "UTF-8");
    assert_refused(from_file("#".repeat(1_000_001)), "larger than 1 MB");
}

#[test]
fn the_manual_is_in_step_and_its_example_loads() {
    let manual = rocsys_settings::manual();
    assert!(
        manual == include_str!("../../../docs/settings.md"),
        "run: cargo run -p rocsys-settings --example manual > docs/settings.md"
    );
    let example = manual.split("```").nth(1).unwrap().strip_prefix("toml");
    assert_eq!(
        from_file(example.unwrap()).unwrap().piece_size,
        2_000_000_000
    );
}
