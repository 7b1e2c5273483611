"""Flat memory, and pieces. `./dev stress --long` runs the tests of millions at full size."""

import os
import re
import signal
import time

from harness import Trace
from scenario import ending, events, has_begun, joined, own_recovery, play, recover, start
from tools.commands.stress import counts_in

SHRINK = 1 if os.environ.get("FULL_SIZE") else 25
MIB = 1 << 20


def figures(run, name):
    return [float(value) for value in re.findall(rf"^{name} (\S+)", run.stdout, re.MULTILINE)]


def in_order(pieces):
    return sorted(pieces, key=lambda piece: (len(piece.name), piece.name))


def test_memory_is_flat_over_a_hundred_million_new_strings(host):
    each = 100_000 // SHRINK
    steps = "memory " + f"cycles 100 {each} memory " * 10 + "clock"
    environment = {"LD_PRELOAD": host.build("pause_api.c", shared=True)}
    run = play(host, steps, settings={"sources": "roctx"}, env=environment)
    exit_seconds = time.monotonic() - figures(run, "clock")[0]
    before, *sizes = figures(run, "rss")
    print(f"MiB added: {[round((size - before) / MIB, 1) for size in sizes]}")
    print(f"exit took {exit_seconds:.3f} s; {len(run.traces)} pieces")
    assert f"({1000 * each} events)" in run.stderr
    assert max(sizes) - before < 32 * MIB
    assert sizes[-1] - sizes[2] < 2 * MIB


def test_twenty_million_events_outlive_a_short_grace_period(host):
    count = 20_000_000 // SHRINK
    process = start(host, f"events {count} say ready wait", settings={"piece_size": "4 MB"})
    process.wait_for("ready")
    os.killpg(process.pid, signal.SIGTERM)
    run = process.wait()
    assert run.status == -signal.SIGTERM
    assert f"({count} events)" in recover(host, run.folder).stderr
    assert ending(Trace(in_order(run.traces)[-1]))["written"] == count


def test_threads_come_and_go_in_flat_memory(host):
    run = play(host, "churn 500 memory churn 4500 memory")
    early, late = figures(run, "rss")
    assert late - early < 10 * MIB
    assert events(run.trace) == 5000 * 4 * 2


def test_each_piece_opens_alone_also_across_a_kill(host):
    steps = "count-in counts push open busy 2 wait"
    process = start(host, steps, settings={"piece_size": "100 KB"})
    process.wait_for(lambda: has_begun(process, traces=3))
    process.kill()
    recover(host, process.traces[0])
    pieces = in_order(process.traces)
    for number in [0, 1, len(pieces) - 1]:
        trace = Trace(pieces[number])
        assert {one.args["piece"] for one in trace.slices(name="Trace start")} == {number}
        [outer] = trace.slices(name="open")
        assert (outer.tid, outer.args.get("continued", 0)) == (process.pid, number > 0)
    begun, done = map(sum, zip(*counts_in(process.folder / "counts"), strict=True))
    assert done <= events(joined(host, pieces)) <= begun


def test_a_piece_of_gpu_work_opens_alone(machine):
    settings = own_recovery(machine, piece_size="64 KB")
    process = machine.start(machine.build("worker.hip"), "busy", settings=settings)
    process.wait_for(lambda: has_begun(process, traces=3))
    process.kill()
    kernels = Trace(in_order(process.traces)[1]).slices("kernel_dispatch")
    assert {(one.name[:4], one.track, one.parent_track[:3]) for one in kernels} == {
        ("work", "Stream 0", "GPU")
    }


def test_open_ranges_longer_than_a_piece_make_no_endless_pieces(host):
    steps = f"push {'x' * 16000} " * 40 + "slow-farewell"
    run = play(host, steps, settings={"piece_size": "64 KB"})
    assert 2 <= len(run.traces) <= 5
    assert len(Trace(in_order(run.traces)[-1]).slices("marker_api", "x*")) == 40
