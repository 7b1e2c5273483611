"""Nothing is lost quietly, and no file system holds the program up for long."""

import pytest

from harness import How, Trace
from scenario import (
    ending,
    events,
    has_begun,
    left_for_recovery,
    play,
    recover,
    start,
    told_totals,
)
from tools.commands.stress import scenario_program
from tools.project import COMMAND

# Only the scenario's own events count.
MARKERS = {"sources": "roctx"}
MARKER_COUNT = "select count(*) from slice where category = 'marker_api'"


def disk(host, **variables):
    return {"LD_PRELOAD": host.build("bad_disk.c", shared=True), **variables}


def hanging(host, steps):
    """Starts the steps once the trace has begun and its file system has hung."""
    blocker = host.folder / "blocker"
    environment = disk(host, DISK_HANGS_WHILE=blocker)
    process = start(host, f"events 2 wait {steps}", settings=MARKERS, env=environment)
    process.wait_for(lambda: has_begun(process))
    blocker.touch()
    process.write("\n")
    return process, blocker


def test_a_slow_disk_stalls_the_program_and_loses_nothing(host):
    run = play(host, "events 500000", settings=MARKERS, env=disk(host, DISK_DELAY_US=20000))
    assert (events(run.trace), ending(run.trace)["lost"]) == (500000, 0)
    stalls = run.trace.slices("tracer", "Stall")
    assert stalls
    assert all(stall.tid == run.pid and stall.dur > 0 for stall in stalls)


@pytest.mark.parametrize("cause", ["No space left", "File too large"])
def test_what_does_not_fit_is_counted(host, cause):
    # Many times what a ring holds.
    steps, environment = "events 2500000", disk(host, DISK_SIZE=300000)
    if cause == "File too large":
        steps, environment = f"file-limit 300000 {steps}", {}
    run = play(host, steps, settings=MARKERS, env=environment)
    assert cause in run.stderr
    written, lost = told_totals(run)
    assert written + lost == 2500000
    assert events(run.trace) == written > 0
    # The last words are left out only where they do not fit either.
    if run.traces[0].stat().st_size < 299000:
        assert (ending(run.trace)["written"], ending(run.trace)["lost"]) == (written, lost)
    assert not left_for_recovery(host)


def test_a_hung_disk_costs_a_counted_gap(host):
    # Signals keep cutting the wait short, and must not keep it from running out.
    process, blocker = hanging(host, "timer events 400000 say through")
    process.wait_for("through")
    run = process.wait()
    assert run.status == 0
    written, lost = told_totals(run)
    assert written + lost == 400002
    assert "recover" in run.stderr

    blocker.unlink()
    recover(host, *run.traces)
    end = ending(run.trace)
    assert end["written"] + end["lost"] == 400002
    assert events(run.trace) == end["written"] > written


def test_recording_goes_on_when_the_disk_comes_back(host):
    process, blocker = hanging(host, "events 400000 say through wait mark back")
    process.wait_for("through")
    process.wait_for("no data for 2 s")
    size = process.traces[0].stat().st_size
    blocker.unlink()
    process.wait_for(lambda: process.traces[0].stat().st_size > size)
    process.write("\n")
    run = process.wait()
    written, lost = told_totals(run)
    assert written + lost == 400003
    assert run.trace.value(MARKER_COUNT) == written
    assert [gap.args["lost"] for gap in run.trace.slices("tracer", "Lost")] == [lost]
    assert len(run.trace.slices(name="back")) == 1


def test_an_output_that_cannot_be_made_is_named(host):
    run = play(host, "events 100000 say done", settings={"output": "/dev/null/trace"})
    assert (run.stdout, run.traces, left_for_recovery(host)) == ("done\n", [], [])
    assert "cannot write /dev/null/trace.pftrace" in run.stderr


def test_a_full_recovery_folder_costs_no_event(host):
    environment = {"LD_PRELOAD": host.build("full_shm.c", shared=True)}
    process = start(host, "threads 3 10000 say ready wait", env=environment)
    process.wait_for("ready")
    assert not left_for_recovery(host)
    process.write("\n")
    assert events(Trace(*process.wait().traces)) == 30000


def test_a_small_recovery_folder_is_left_to_the_program(host):
    (small := host.folder / "small").mkdir()
    steps = ["threads", 3, 10000, "die", "kill"]
    inner = f'{COMMAND} run --recovery-dir {small} -- "$@"; stat -c %Y {small}'
    script = f"mount -t tmpfs -o size=64m none {small} && touch -d @1 {small} && {inner}"
    command = ["unshare", "-Urm", "sh", "-c", script, "sh", scenario_program(), *steps]
    run = host.run(*command, how=How.UNTRACED)
    assert run.stdout.split()[-1] == "1", "the folder was changed"
    assert (events(run.trace), ending(run.trace)["end"]) == (30000, "recovered")
