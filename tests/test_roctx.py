"""ROCTx: Debian's `libroctx64`, and a stand-in for `librocprofiler-sdk-roctx`."""

import errno

import pytest

from harness.machine import How
from harness.trace import Trace


def old_library(machine):
    return machine.on("5.7").stack.libraries / "libroctx64.so.4"


def new_library(machine):
    return machine.build("roctx/rocprofiler-sdk-roctx.c", shared=True)


def build(host, source, *libraries, flags=(), shared=False):
    toolchain = host.on("5.7").stack.toolchain()
    return host.build(
        f"roctx/{source}", libs=libraries, flags=flags, shared=shared, toolchain=toolchain
    )


def scenario(host, *arguments):
    return host.run(build(host, "scenarios.c", new_library(host)), *arguments)


def markers(trace):
    found = trace.slices("marker_api")
    by_name = {marker.name: marker for marker in found}
    assert len(by_name) == len(found)
    assert all(marker.dur >= 0 for marker in found)
    return by_name


def libraries(trace):
    return trace.slices("trace_info", "Trace start")[-1].args["libraries"]


@pytest.mark.parametrize("way", ["linked", "loaded"])
@pytest.mark.parametrize("library", [old_library, new_library])
def test_each_event_appears_once(host, library, way):
    roctx = library(host)
    early = build(host, "early.c", roctx, shared=True)
    if way == "linked":
        command = [build(host, "events.c", early, roctx)]
    else:
        command = [build(host, "events.c", flags=["-DLOADED"]), roctx, early]
    run = host.run(*command)
    assert run.stdout == host.run(*command, how=How.UNTRACED).stdout
    assert run.stdout.endswith(f"pop 0\npop -1\npop -1\nerrno {errno.EDOM}\n")

    found = run.trace.slices("marker_api")
    assert [(one.name or "", one.depth) for one in found if one.tid] == [
        *[("constructor", 0), ("outer", 1), ("inner µ", 2), ("mark", 3)],
        *[("", 1), ("", 1), ("last", 0)],
    ]
    first, second, unnamed = (one for one in found if not one.tid)
    assert (first.name, second.name) == ("first", "second")
    assert first.ts < second.ts < first.end < second.end < unnamed.ts
    assert all(one.dur >= 0 for one in found)
    assert str(roctx) in libraries(run.trace)


def test_a_range_ends_if_and_only_if_it_began(host):
    trace = scenario(host, "pauses").trace
    found = markers(trace)
    assert {name: marker.depth for name, marker in found.items()} == {
        "across": 0,
        "ends in the pause": 1,
        "stops in the pause": 0,
        "after": 1,
        "still across": 1,
    }
    [pause] = trace.slices("tracer", "Paused")
    assert pause.ts < found["ends in the pause"].end < found["stops in the pause"].end < pause.end


def test_deep_ranges_remember_which_were_paused(host):
    found = markers(scenario(host, "deep").trace)
    shown = [level for level in range(200) if level % 3 != 2]
    assert [name for name in found if "level" in name] == [f"level {level}" for level in shown]
    for level in range(200):
        assert found[f"mark {level}"].depth == sum(outer <= level for outer in shown)


def test_one_thread_can_be_paused(host):
    assert list(markers(scenario(host, "one_thread").trace)) == ["other thread", "resumed"]


def test_a_child_does_not_end_its_parents_ranges(host):
    """The child that only ends them has nothing to record, and leaves no file."""
    found = [markers(Trace(path)) for path in scenario(host, "forks").traces]
    child, parent = sorted(found, key=len)
    assert list(child) == ["child"]
    assert list(parent) == ["parent", "parent's own", "children ended"]
    assert parent["children ended"].ts < parent["parent's own"].end < parent["parent"].end


def test_two_libraries_may_give_the_same_id(host):
    trace = scenario(host, "two_libraries", old_library(host)).trace
    found = markers(trace)
    assert found["new"].ts < found["old"].ts < found["old"].end < found["between"].ts
    assert found["between"].ts < found["new"].end
    assert all(str(library(host)) in libraries(trace) for library in (old_library, new_library))


def on_gpu(machine, **options):
    program = machine.build("roctx/on_gpu.hip", libs=[new_library(machine), "hsa-runtime64"])
    return machine.run(program, **options)


def test_names_and_ranges_reach_the_gpu_tracks(each_stack):
    run = on_gpu(each_stack.simulated(), settings={"compress": "off"})
    trace = run.trace
    before, after = trace.slices("kernel_dispatch")
    assert before.track == "Stream 1 · compute"
    [step] = trace.slices("marker_gpu", "step")
    assert (step.ts, step.end) == (before.ts, after.end)
    assert list(markers(trace)) == ["before HIP", "step"]

    assert trace.value("select name from track where name glob 'GPU 1 *'").endswith("left")
    assert trace.value("select name from track where name glob 'GPU 2 *'").endswith("right")
    assert trace.value("select name from track where name glob 'CPU 0*'") == "CPU 0 · socket"
    assert (
        trace.value(f"select name from thread where tid = {markers(trace)['step'].tid}")
        == "trainer"
    )


def test_a_pause_works_with_markers_off(machine):
    trace = on_gpu(machine, settings={"sources": "-roctx"}).trace
    assert [kernel.name.split("(")[0] for kernel in trace.slices("kernel_dispatch")] == [
        "before",
        "after",
    ]
    assert not trace.slices("marker_*")
