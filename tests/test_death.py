"""Any death leaves a trace that opens, and recovery completes it."""

import os
import random
import signal
import stat
import time

import pytest

from harness import How, Trace
from scenario import (
    ending,
    events,
    has_begun,
    joined,
    left_for_recovery,
    own_recovery,
    play,
    recover,
    recovery_dir,
    start,
)
from tools.commands.stress import kill_at_random, whole_packets

SIGNALS = {"kill": 9, "term": 15, "segv": 11, "abort": 6}


def killed(host, steps="events 100", **options):
    process = start(host, f"{steps} say ready wait", **options)
    process.wait_for("ready")
    process.wait_for(lambda: has_begun(process))
    process.kill()
    return process.wait()


@pytest.mark.parametrize("how", SIGNALS)
def test_a_death_by_signal_leaves_a_trace_that_recovery_completes(host, how):
    process = start(host, f"push open events 100 wait events 5000 die {how}")
    process.wait_for(lambda: has_begun(process))
    process.write("\n")
    run = process.wait()
    assert run.status == -SIGNALS[how]
    assert events(run.trace) <= 5100
    assert not run.trace.slices("trace_info", "Trace end")

    recover(host, *run.traces)
    trace = Trace(*run.traces)
    assert events(trace) == 5100
    assert ending(trace) == {"written": 5101, "lost": 0, "no_record": 0, "end": "recovered"}
    assert [one.dur for one in trace.slices(name="open")] == [-1]
    assert not left_for_recovery(host)


@pytest.mark.parametrize("how", ["kill", "segv"])
def test_run_recovers_even_a_death_in_the_first_moment(host, how):
    run = start(host, f"events 3 die {how}", how=How.RUN).wait()
    assert run.status in (-SIGNALS[how], 128 + SIGNALS[how])
    assert (events(run.trace), ending(run.trace)["end"]) == (3, "recovered")
    assert not left_for_recovery(host)


@pytest.mark.parametrize("how", ["exit", "_exit", "_Exit", "quick_exit"])
def test_an_exit_needs_no_recovery(host, how):
    run = play(host, f"threads 3 1000 die {how}", status=7)
    assert (events(run.trace), ending(run.trace)["end"]) == (3000, "clean")
    [call] = run.trace.slices("process")
    assert (call.name, call.args["status"], call.tid) == (how, 7, run.pid)
    assert not left_for_recovery(host)


def test_a_handler_that_interrupts_the_tracer_can_exit(host):
    steps = "events 1 exit-on-timer {} events 100000000"
    runs = [play(host, steps.format(100 * n), status=signal.SIGALRM) for n in range(1, 9)]
    trace = joined(host, [run.traces[0] for run in runs])
    ends = [one.args for one in trace.slices("trace_info", "Trace end")]
    assert [(end["end"], end["lost"]) for end in ends] == [("clean", 0)] * 8
    assert len(trace.slices("process", "_exit")) == 8
    assert events(trace) + 8 == sum(end["written"] for end in ends)


def test_an_idle_program_has_all_its_events_on_disk(host):
    process = start(host, "events 1000 mark last wait", settings={"compress": "off"})
    process.wait_for(lambda: process.traces and b"last" in process.traces[0].read_bytes())
    process.kill()
    assert events(process.wait().trace) == 1000


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGKILL])
def test_eight_killed_workers_all_leave_their_kernels(machine, first):
    eight = 'for i in 1 2 3 4 5 6 7 8; do "$0" busy & done; wait'
    settings = own_recovery(machine, compress="off")
    process = machine.start("sh", "-c", eight, machine.build("worker.hip"), settings=settings)
    process.wait_for(lambda: process.stdout.count("ready") == 8)
    process.wait_for(lambda: all(b"kernel_dispatch" in f.read_bytes() for f in process.traces))
    os.killpg(process.pid, first)
    traces = process.wait().traces
    assert len(traces) == 8

    def fewest_kernels(trace):
        pids = """
            select count(*) from slice join process_track t on t.id = track_id
            where category = 'kernel_dispatch' group by upid
        """
        counts = trace.column(pids)
        assert len(counts) == 8
        return min(counts)

    as_left = machine.folder / "as-left"
    as_left.write_bytes(b"".join(d[: whole_packets(d)] for d in (f.read_bytes() for f in traces)))
    assert fewest_kernels(Trace(as_left)) > 0
    deadline = time.monotonic() + 60
    while recover(machine, *traces, status=None).status:
        assert time.monotonic() < deadline, "a worker lives on"
    assert fewest_kernels(joined(machine, traces)) >= 50


def test_a_hung_call_and_its_launch_without_a_record_are_shown(machine):
    settings = own_recovery(machine, compress="off")
    process = machine.start(machine.build("worker.hip"), "sync", settings=settings)
    hung = b"hipStreamSynchronize"
    process.wait_for(lambda: process.traces and hung in process.traces[0].read_bytes())
    process.kill()
    recover(machine, *process.traces)
    trace = process.wait().trace
    assert trace.column("select name from slice where dur = -1 and category = 'hip_api'") == [
        hung.decode()
    ]
    assert len(trace.slices("kernel_dispatch")) == 50
    assert [one.dur for one in trace.slices("no_record")] == [0]


def test_a_file_cut_anywhere_keeps_its_whole_packets(host):
    data = play(host, "events 60000").traces[0].read_bytes()
    for length in random.Random(1).sample(range(len(data) // 2, len(data)), 2):
        (cut := host.folder / "cut").write_bytes(data[:length])
        (whole := host.folder / "whole").write_bytes(data[: whole_packets(data[:length])])
        assert events(Trace(cut, check=False)) == events(Trace(whole)) > 0


def test_a_living_process_is_not_recovered(host):
    process = start(host, "events 10 wait events 10")
    process.wait_for(lambda: has_begun(process))
    assert "still running" in recover(host, *process.traces, status=1).stderr
    process.write("\n")
    assert events(process.wait().trace) == 20


def test_only_the_owner_can_read_recovery_data(host):
    killed(host)
    [folder] = left_for_recovery(host)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}


def test_recovery_follows_no_link(host):
    [trace] = killed(host).traces
    [folder] = left_for_recovery(host)
    before = trace.read_bytes()
    folder.symlink_to(folder.rename(host.folder / "elsewhere"))
    assert "nothing to recover" in recover(host, trace).stderr
    assert trace.read_bytes() == before


def test_recovery_data_goes_a_week_after_its_process(host):
    def age(folder, days):
        for file in [*folder.iterdir(), folder]:
            os.utime(file, (time.time() - days * 86400,) * 2)

    def new_folder(make):
        before = left_for_recovery(host)
        make()
        [folder] = set(left_for_recovery(host)) - set(before)
        return folder

    def stopped():
        process = start(host, "events 1 wait")
        process.wait_for(lambda: has_begun(process))
        process.signal(signal.SIGSTOP)

    old, recent, living = map(new_folder, [lambda: killed(host)] * 2 + [stopped])
    (foreign := recovery_dir(host) / "another-program").mkdir()
    for folder, days in [(old, 8), (recent, 6), (living, 8), (foreign, 8)]:
        age(folder, days)
    play(host, "events 1")
    assert left_for_recovery(host) == sorted([recent, living, foreign])


def test_an_unusable_recovery_folder_has_a_second_choice(host):
    recovery_dir(host).write_text("a file")
    run = killed(host, "events 5000")
    recover(host, *run.traces)
    assert (events(run.trace), ending(run.trace)["end"]) == (5000, "recovered")


def test_random_kills_lose_and_double_nothing():
    assert kill_at_random(kills=20, seed=2) > 0
