"""PC sampling, against a stand-in for rocprofiler-sdk and a real code object."""

import re
from collections import Counter

import pytest

from harness.machine import PROGRAMS
from harness.sdk import code_object, play
from tools.project import output_of

ACCEPTED = {"ROCPROFILER_PC_SAMPLING_BETA_ENABLED": "1"}


def sample(machine, dispatches, version="1.0.0", env=ACCEPTED, **settings):
    return play(machine, dispatches, version, env, sources="+pc-sampling", **settings)


def place(machine, function):
    """The marked line of a function, and its offset as binutils reads it."""
    lines = (PROGRAMS / "sdk/kernels.hip").read_text().splitlines()
    [line] = [n for n, text in enumerate(lines, 1) if text.endswith(f"// in {function}")]
    table = output_of("readelf", "--debug-dump=decodedline", code_object(machine))
    offset = re.findall(rf"kernels\.hip +{line} +(0x\w+)", table)[-1]
    return f"kernels.hip:{line}", int(offset, 16)


def stacks(trace):
    paths = {None: ()}
    for callsite, parent, name in trace.query("""
        select c.id, c.parent_id, f.name from stack_profile_callsite c
        join stack_profile_frame f on f.id = c.frame_id order by c.depth
    """):
        paths[callsite] = (*paths[parent], name)
    rows = trace.query("select name, callsite_id from perf_sample join thread using (utid)")
    return Counter((thread, *paths[callsite]) for thread, callsite in rows)


@pytest.mark.parametrize("version", ["0.6.0", "1.0.0"])
def test_samples_resolve_to_kernel_offset_and_line(machine, version):
    paths = [("first", "inlined"), ("first", "called"), ("second",), ("second",)]
    places = [(path, *place(machine, path[-1])) for path in paths]
    run = sample(machine, " ".join(f"{path[0]},1,{at}" for path, _, at in places), version)
    assert "GPU 1: method 2, unit 3, interval 1000" in run.stdout
    assert stacks(run.trace) == Counter(
        ("GPU 1", "[GPU 1]", *path, line, hex(offset)) for path, line, offset in places
    )
    marks, kernels = run.trace.slices("pc_sample"), run.trace.slices("kernel_dispatch")
    for mark, kernel, (_, line, offset) in zip(marks, kernels, places, strict=True):
        assert (mark.name, mark.ts) == (kernel.name, kernel.ts + 10)
        assert (mark.track, mark.parent_track) == ("PC samples", kernel.parent_track)
        assert mark.args["offset"] == offset and mark.args["source"].endswith(line)


def test_stochastic_samples_of_chosen_kernels_tell_why_a_wave_stalls(machine):
    line, offset = place(machine, "second")
    run = sample(machine, f"first,2,0 second,2,{offset}", kernel_filter="second")
    assert "GPU 2: method 1, unit 2, interval 1048576" in run.stdout
    assert [mark.args.get("stall") for mark in run.trace.slices("pc_sample")] == ["barrier", None]
    stack = ("GPU 2", "[GPU 2]", "second", line, hex(offset))
    assert stacks(run.trace) == {stack: 1, (*stack, "[barrier]"): 1}


def test_a_time_chooses_host_trap_and_an_unknown_offset_keeps_its_kernel(machine):
    run = sample(machine, "first,2,7", pc_sampling_interval="250us")
    assert "GPU 2: method 2, unit 3, interval 250" in run.stdout
    assert stacks(run.trace) == {("GPU 2", "[GPU 2]", "first", "0x7"): 1}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"env": {}}, "GPU 1, 2: AMD warns that it can freeze the machine"),
        ({"version": "0.5.0"}, "it needs rocprofiler-sdk 0.6, and this is 0.5.0"),
        ({"pc_sampling_method": "stochastic"}, "GPU 1: it offers only host-trap every 1 to"),
        ({"pc_sampling_interval": "1000 cycles"}, "cycles, in powers of two"),
    ],
)
def test_where_there_is_none_the_reason_is_given(machine, settings, reason):
    run = sample(machine, "first,1,0", **settings)
    assert reason in run.stderr
    assert [one.category for one in run.trace.slices(name="first")] == ["kernel_dispatch"]
