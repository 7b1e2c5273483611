"""Programs that trace themselves, through the C header and the Rust crate."""

from pathlib import Path

import pytest

from harness import How
from harness.trace import Trace
from tools.project import LIBRARY, RELEASE, ROOT, output_of

INCLUDE = f"-I{ROOT / 'include'}"


def linked(machine, source, *flags, libs=()):
    flags = [INCLUDE, f"-Wl,-rpath,{RELEASE}", *flags]
    return machine.build(source, flags=flags, libs=[LIBRARY, *libs])


def names(trace, category, name=None):
    """Of the slices on threads and streams, with no range's copy beside a stream."""
    found = trace.slices(category, name)
    return [one.name for one in found if one.tid or category != "marker_api"]


def values(trace, counter):
    return [row.value for row in trace.counter(counter)]


def is_complete(trace):
    return [end.args["lost"] for end in trace.slices("trace_info", "Trace end")] == [0]


def test_the_c_example_writes_a_whole_file_for_each_start(machine):
    run = machine.run(linked(machine, ROOT / "examples" / "embed.hip"), how=How.UNTRACED)
    assert [path.name for path in run.traces] == ["first.pftrace", "second.pftrace"]
    assert (run.stdout.split(), run.stderr) == (list(map(str, run.traces)), "")
    for path, steps in zip(run.traces, [2, 3], strict=True):
        trace = Trace(path)
        kernels = trace.slices("kernel_dispatch", "scale*")
        assert len(kernels) == steps and all(kernel.args["sgpr"] for kernel in kernels)
        assert names(trace, "marker_api") == ["step"] * steps
        assert len(names(trace, "hip_api", "hipLaunchKernel")) == steps
        assert values(trace, "Steps done") == list(range(1, steps + 1))
        assert is_complete(trace)


def test_a_c_program_joins_the_copy_that_run_preloads(machine):
    run = machine.run(linked(machine, ROOT / "examples" / "embed.hip"), how=How.RUN)
    assert run.stdout.split() == [str(run.traces[0])] * 2
    assert names(run.trace, "marker_api") == ["step"] * 5
    assert len(names(run.trace, "kernel_dispatch", "scale*")) == 5


def test_a_trace_may_start_after_hip_has(each_stack):
    run = each_stack.run(linked(each_stack, "embedded_work.hip", "-DPROGRAM"), how=How.UNTRACED)
    calls = ["hipLaunchKernel", "hipMemcpyAsync", "hipStreamSynchronize"]
    assert names(run.trace, "hip_api") == calls * 2
    assert len(names(run.trace, "kernel_dispatch", "kernel*")) == 2
    assert [copy.args["bytes"] for copy in run.trace.slices("memory_copy")] == [1 << 20] * 2
    assert len(run.trace.flows()) == 4


@pytest.fixture(scope="module")
def rust_example():
    output_of("cargo", "build", "--release", "--locked", "--workspace", "--example", "embed")
    return RELEASE / "examples" / "embed"


@pytest.mark.parametrize("switch", [None, "0", "1"], ids=["alone", "library", "joined"])
def test_the_rust_example_has_one_trace_with_its_gpu_work(machine, rust_example, switch):
    work = machine.build("embedded_work.hip", shared=True, flags=[INCLUDE])
    how, env = (How.PRELOAD, {"ROCSYS_PERFETTO": switch}) if switch else (How.UNTRACED, {})
    run = machine.run(rust_example, work, how=how, env=env)
    trace = run.trace
    assert Path(run.stdout.strip()) == run.traces[0]
    assert (run.traces[0].name == "embed.pftrace") == (switch != "1")
    assert names(trace, "marker_api", "batch*") == ["batch 1", "batch 2", "batch 3"]
    assert values(trace, "Batches done") == [1, 2, 3]
    submits, takes = (trace.slices("marker_api", name) for name in ["submit", "take"])
    arrows = {(submit.id, take.id) for submit, take in zip(submits, takes, strict=True)}
    assert len(arrows) == 3 and arrows <= set(map(tuple, trace.flows()))
    kernels = trace.slices("kernel_dispatch", "kernel*")
    assert [bool(kernel.args.get("sgpr")) for kernel in kernels] == [bool(switch)] * 3
    assert len(names(trace, "hip_api", "hipMemcpyAsync")) == 3
    assert [copy.args["bytes"] for copy in trace.slices("memory_copy")] == [1 << 20] * 3
    assert is_complete(trace)


def test_mistakes_come_back_as_codes_and_spoil_nothing(host):
    run = host.run(linked(host, "embedding.c"), "mistakes", how=How.UNTRACED)
    expected = [
        (2, "no trace is running"),
        (2, "no trace is running"),
        (1, "kernel"),
        (1, "name=value"),
        (3, "cannot write /dev/null/trace.pftrace"),
        (0, ""),
        (2, "running already"),
        (0, "one.pftrace"),
        (1, "only the settings output and paused"),
        (3, "cannot write /dev/null/trace.pftrace"),
        (0, ""),
    ]
    for line, (code, words) in zip(run.stdout.splitlines(), expected, strict=True):
        assert line.startswith(f"{code} ") and words in line
    one, two = map(Trace, run.traces)
    depths = [(found.name, found.depth) for found in one.slices("marker_api")]
    assert (depths, values(one, "Level")) == ([("outer", 0), ("one", 1)], [2])
    assert (names(two, "marker_api"), values(two, "Level")) == (["two"], [5])
    assert is_complete(one) and is_complete(two)


def test_a_forked_child_has_its_own_slices_and_counters(host):
    run = host.run(linked(host, "embedding.c"), "family", how=How.UNTRACED)
    child, parent = (Trace(line[2:]) for line in run.stdout.splitlines()[1:])
    depths = [(found.name, found.depth) for found in child.slices("marker_api")]
    assert (depths, values(child, "Level")) == ([("own", 0), ("child", 1)], [2])
    assert (names(parent, "marker_api"), values(parent, "Level")) == (["parent", "inherited"], [1])


def test_in_a_rank_that_is_left_out_calls_succeed_and_write_nothing(host):
    how = {"how": How.UNTRACED, "settings": {"ranks": "0"}, "env": {"RANK": "1"}}
    run = host.run(linked(host, "embedding.c"), "family", **how)
    assert (run.stdout, run.stderr, run.traces) == ("0 \n" * 3, "", [])
