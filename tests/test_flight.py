"""The flight recorder, `keep_last`."""

import pytest

from harness import How, Trace
from harness.obedient import Obedient, counted, ending, texts

LIMIT = 400_000


@pytest.fixture
def start(host, tmp_path):
    def start(keep_last, how=How.PRELOAD, **settings):
        settings |= {"keep_last": keep_last, "recovery_dir": tmp_path / "recovery"}
        return Obedient(host, settings=settings, how=how)

    return start


def begun(trace):
    """A range that was open at the cut is shown, but its event is not among those kept."""
    return trace.value(
        "select count(*) from slice where category = 'marker_api'"
        " and extract_arg(arg_set_id, 'debug.continued') is null"
    )


def test_a_size_keeps_the_last_events_and_the_open_range(start, tmp_path):
    program = start(f"{LIMIT} B", compress="off").do("push outer", "count 1000000", "sleep 300")
    waiting = sum(file.stat().st_size for file in tmp_path.glob("recovery/*/kept-*"))
    run = program.send("pop outer").process.wait()
    assert LIMIT <= waiting < 2 * LIMIT
    assert LIMIT <= run.traces[0].stat().st_size < 2 * LIMIT
    kept = counted(run.trace)
    assert kept[-1] == 999_999
    [outer] = run.trace.slices("marker_api", "outer")
    assert outer.dur > 0 and outer.args["continued"]
    assert (ending(run.trace)["written"], ending(run.trace)["lost"]) == (begun(run.trace), 0)
    assert run.trace.slices("trace_info", "Trace start")[0].args["pid"] == run.pid
    assert not list(tmp_path.glob("recovery/*"))


def test_a_time_keeps_what_is_recent(start):
    lines = ["push outer", "mark old", "sleep 4000", "mark recent", "sleep 500", "mark last"]
    assert texts(start("2 s").send(*lines).process.wait().trace) == ["outer", "recent", "last"]


def test_a_short_program_is_whole_even_across_a_failed_exec(start):
    run = start("1 min").send("count 100", "exec ./no-program", "count 100").process.wait()
    assert counted(run.trace) == range(200)
    assert ending(run.trace)["written"] == 200


@pytest.mark.parametrize("how", [How.RUN, How.PRELOAD])
def test_it_is_written_after_a_death(start, host, tmp_path, how):
    run = start("100 KB", how).send("push outer", "count 300000", "die now").process.wait()
    if how is How.PRELOAD:
        host.tool("recover", "--recovery-dir", tmp_path / "recovery", run.folder)
    trace = Trace(run.traces[0])
    kept = counted(trace)
    assert kept[0] > 0 and kept[-1] == 299_999
    assert texts(trace) == ["outer"]
    assert (ending(trace)["end"], ending(trace)["written"]) == ("recovered", begun(trace))


def test_kernels_keep_their_names_and_tracks(machine):
    machine = machine.simulated()
    run = machine.run(machine.build("kernels_then_wait.hip"), 20000, settings={"keep_last": "64KB"})
    kernels = run.trace.slices("kernel_dispatch")
    assert 0 < len(kernels) < 20000
    assert {(one.name[:4], one.track, one.parent_track[:3]) for one in kernels} == {
        ("work", "Stream 0", "GPU")
    }
