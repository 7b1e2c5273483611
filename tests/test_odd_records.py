"""Records that no real HIP can be made to deliver, played to the tracer by a stand-in."""

import shutil
import sys

import pytest

from harness.machine import PROGRAMS
from tools.project import ROOT


def functions_of_hip_6_4():
    lines = (ROOT / "src/sources/hip/functions.txt").read_text().splitlines()
    rows = [line.split()[:2] for line in lines if not line.startswith(("#", "release"))]
    return [name for name, span in rows if span[:3] <= "6.4" <= span[4:]]


@pytest.fixture
def play(machine, tmp_path):
    machine = machine.simulated(gpus=1)
    stand_in = shutil.copy(
        machine.build("hip_stand_in.c", shared=True), tmp_path / "libamdhip64.so"
    )
    rocr = machine.stack.libraries / "libhsa-runtime64.so.1"

    def play(script, more_functions=(), status=0):
        functions = " ".join([*functions_of_hip_6_4(), *more_functions])
        player = [sys.executable, PROGRAMS / "scripted_hip.py"]
        return machine.run(*player, stand_in, rocr, functions, script, status=status)

    return play


def kernels(run):
    origin = int(run.stdout)
    return sorted((k.name, k.ts - origin, k.end - origin) for k in run.trace.slices("kernel*"))


def flows(run):
    """Each flow, as the place of its call and the name of what it leads to."""
    calls = [call.id for call in run.trace.slices("hip_api")]
    names = {one.id: one.name for one in run.trace.slices()}
    return sorted((calls.index(origin), names[to]) for origin, to in run.trace.flows())


def test_an_unknown_release_is_left_alone(play):
    run = play("", more_functions=["hipFromTheFuture"], status=1)
    assert "nothing was registered" in run.stderr
    [line] = [line for line in run.stderr.splitlines() if "HIP is not traced" in line]
    assert "libamdhip64.so is of a release whose layout is not known" in line


def test_overlapping_work_keeps_its_times(play):
    on_time = [("a", 0, 300), ("b", 100, 400), ("c", 399, 500), ("d", 500, 500), ("e", 500, 600)]
    on_time += [("f", 500, 550), ("g", 600, 700)]
    late = [("h", 50, 650), ("i", 0, 0)]
    run = play(f"""
for name, begin, end in {on_time}: complete(launch(name), name, begin, end)
time.sleep(0.2)
for name, begin, end in {late}: complete(launch(name), name, begin, end)
""")
    assert kernels(run) == on_time + late
    assert {(k.track, k.depth) for k in run.trace.slices("kernel*")} == {("Stream 0", 0)}


def test_repeated_zero_and_orphan_ids_get_no_flow(play):
    run = play("""
first, second = launch("first"), launch("second")
complete(second, "second", 200, 300)
complete(first, "first", 0, 100)
complete(first, "repeated", 400, 500)
complete(0, "zero", 600, 700, queue=7)
complete(0, "zero", 800, 900, queue=7)
complete(999999, "orphan", 1000, 1100, queue=7)
""")
    assert flows(run) == [(0, "first"), (1, "second")]
    tracks = [(kernel.name, kernel.track) for kernel in run.trace.slices("kernel*")]
    assert tracks == [
        *((name, "Stream 0") for name in ("first", "second", "repeated")),
        *((name, "Queue 7") for name in ("zero", "zero", "orphan")),
    ]


def test_uneven_replays_of_a_graph_made_unseen_are_reported(play):
    run = play("""
for number, nodes in enumerate([8, 8, 5, 8]):
    launched = replay()
    for at in range(number * 100, number * 100 + nodes): complete(launched, "node", at, at + 1)
""")
    numbers = [(k.args["replay"], k.args["node"]) for k in run.trace.slices("kernel*")]
    assert numbers == [(replay, node) for replay, n in enumerate([8, 8, 5, 8]) for node in range(n)]
    [mark] = run.trace.slices("no_record")
    assert (mark.args["replay"], mark.args["missing"]) == (2, 3)
    assert "only some of the kernels of 1 graph replays" in run.stderr
