"""The program behaves as it does untraced."""

import os
import signal
import sys
from pathlib import Path

import pytest

from harness import How, Trace
from scenario import ending, events, has_begun, own_recovery, play, recover, start
from tools.commands.stress import roctx_flags, roctx_library, scenario_program
from tools.project import LIBRARY, RELEASE, output_of


def await_trace(process, how):
    process.wait_for(lambda: how is How.UNTRACED or has_begun(process))


def test_signals_descriptors_and_children_are_as_untraced(host):
    steps = "state threads 4 30000 wait state open a close-from 3 open b events 30000 state"
    outputs = []
    for how in How.UNTRACED, How.PRELOAD:
        process = start(host, steps, how=how)
        await_trace(process, how)
        process.write("\n")
        run = process.wait()
        outputs.append((run.status, run.stdout))
    assert outputs[0] == outputs[1]
    assert events(run.trace) == 150000
    assert (run.folder / "b").read_bytes() == b""


def test_a_file_that_takes_the_place_of_stderr_gets_none_of_our_lines(host):
    run = play(host, "events 10 close-from 2 open data events 10")
    assert (run.stdout, (run.folder / "data").read_bytes()) == ("opened 2\n", b"")
    assert events(run.trace) == 20


def test_the_trace_stays_where_the_program_started(host):
    settings = {"output": "out/t.pftrace", "piece_size": "64 KB"}
    run = play(host, f"chdir {host.folder} events 9000 chdir / events 90000", settings=settings)
    assert len(run.traces) > 1
    assert {piece.parent for piece in run.traces} == {run.folder / "out"}


def test_the_process_ends_with_its_last_thread(host):
    run = play(host, "events 2 slow-farewell detached 1000 die pthread_exit")
    assert run.stdout == "farewell\n"
    assert (events(run.trace), ending(run.trace)["end"]) == (2002, "clean")
    assert len(run.trace.slices(name="farewell")) == 1


@pytest.mark.parametrize("death", ["segv", "abort"])
def test_a_crash_dumps_core_as_it_does_untraced(host, death):
    code = "import os, sys; os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); print(os.wait()[1])"
    command = [sys.executable, "-c", code, scenario_program()]
    steps = ["core-limit", 1, "events", 9, "die", death]
    runs = [
        host.run(*command, *steps, how=how, settings=own_recovery(host))
        for how in (How.UNTRACED, How.PRELOAD)
    ]
    assert runs[0].stdout == runs[1].stdout
    assert os.WIFSIGNALED(int(runs[1].stdout))
    assert len({len(list(run.folder.glob("core*"))) for run in runs}) == 1


@pytest.mark.parametrize("handler", ["own", "default"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_python_gets_its_signals(host, number, handler):
    python = """if True:
        import ctypes, os, signal, sys
        mark = ctypes.CDLL(sys.argv[1]).roctxMarkA
        def handle(number, _):
            signal.signal(number, signal.SIG_IGN)
            print("handled", flush=True)
            mark(b"handled")
            sys.exit(5)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if sys.argv[2] == "own":
            signal.signal(int(sys.argv[3]), handle)
        mark(b"waiting")
        print("ready", flush=True)
        sys.stdin.read()
    """
    outcomes = []
    for how in How.UNTRACED, How.PRELOAD:
        command = [sys.executable, "-c", python, roctx_library(), handler, int(number)]
        process = host.start(*command, how=how, settings=own_recovery(host))
        process.wait_for("ready")
        await_trace(process, how)
        process.signal(number)
        if handler == "own":
            process.wait_for("handled")
        run = process.wait()
        outcomes.append((run.status, run.stdout))
    assert outcomes[0] == outcomes[1]
    recover(host, *run.traces)
    names = [one.name for one in run.trace.slices("marker_api")]
    assert names == ["waiting", "handled"][: 1 + (handler == "own")]


def test_a_signal_during_the_last_write_ends_the_program_as_ever(host):
    blocker = host.folder / "blocker"
    environment = {"LD_PRELOAD": host.build("bad_disk.c", shared=True), "DISK_HANGS_WHILE": blocker}
    process = start(host, "events 2 wait events 98 say leaving", env=environment)
    process.wait_for(lambda: has_begun(process))
    blocker.touch()
    process.write("\n")
    process.wait_for("leaving")
    process.signal(signal.SIGTERM)
    run = process.wait()
    assert run.status == -signal.SIGTERM
    recover(host, *run.traces)
    assert events(run.trace) == 100


def test_calls_during_teardown_are_recorded(each_stack):
    trace = each_stack.run(each_stack.build("worker.hip"), "end").trace
    [free], [leave] = trace.slices("hip_api", "hipFree"), trace.slices("process", "exit")
    assert 0 <= free.dur <= leave.ts - free.ts
    assert (len(trace.slices("kernel_dispatch")), ending(trace)["lost"]) == (50, 0)


def test_the_library_exports_and_needs_next_to_nothing():
    symbols = output_of("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).split()
    allowed = {"HSA_AMD_TOOL_PRIORITY", "OnLoad", "OnUnload", "__gmon_start__"}
    assert (
        not {name for name in symbols if not name.startswith(("rocsys_", "rocprofiler_"))} - allowed
    )
    lines = output_of("readelf", "-d", LIBRARY).splitlines()
    needed = {line.split("[")[1].split(".so")[0] for line in lines if "NEEDED" in line}
    assert needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "ld-linux-x86-64"}


def test_a_program_with_its_own_perfetto_gets_both_traces(host):
    archive = max(RELEASE.glob("build/*/out/libperfetto_c.a"), key=os.path.getmtime)
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    headers = max(cargo.glob("registry/src/*/perfetto-sdk-sys-*/libperfetto_c"))
    flags = [f"-isystem{headers}", "-rdynamic", "-Wno-missing-field-initializers", *roctx_flags()]
    run = host.run(host.build("own_perfetto.cpp", flags=flags, libs=[archive, roctx_library()]))
    assert [one.name for one in run.trace.slices("marker_api")] == ["ours"] * 100
    assert Trace(run.folder / "own.trace").column("select name from slice") == ["own"] * 100


def test_any_text_stays_text(host):
    texts = {
        b"\xff\xfe\xc3(": "\ufffd\ufffd\ufffd(",
        b"a\n\"'\\%s\x01": "a\n\"'\\%s\x01",
        b"x" * 5_000_000: "x" * 16384,
        "€".encode() * 9000: "€" * 5461,
        b"\x80" * 20000: "\ufffd" * 16384,
    }
    for index, text in enumerate(texts):
        (host.folder / f"text{index}").write_bytes(text)
    marks = "".join(f"mark-file {host.folder}/text{index} " for index in range(len(texts)))
    run = play(host, marks * 20 + "mark '' mark last")
    *names, empty, last = [one.name for one in run.trace.slices("marker_api")]
    assert (names, empty or "", last) == (list(texts.values()) * 20, "", "last")


def test_no_planted_link_is_followed(host):
    (out := host.folder / "out").mkdir()
    (victim := host.folder / "victim").write_text("mine")
    (out / "t.pftrace").symlink_to(victim)
    settings = {"output": out / "t.pftrace", "piece_size": "64 KB"}
    process = start(host, "events 1 wait events 90000", settings=settings)
    process.wait_for((out / f"t-{process.pid}.pftrace").exists)
    (out / f"t-{process.pid}.1.pftrace").symlink_to(host.folder / "absent")
    process.write("\n")
    assert "(90002 events)" in process.wait().stderr
    assert (victim.read_text(), (host.folder / "absent").exists()) == ("mine", False)
