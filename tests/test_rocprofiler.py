"""Route rocprofiler: on the SDK of the ROCm that `--rocm` names, or else on a stand-in."""

import pytest

import test_graphs
import test_hip
from harness import How
from harness.sdk import SdkMachine, route_of, stand_in

VERSIONS = ["0.4.0", "0.5.0", "0.6.0", "1.0.0", "1.3.2"]


@pytest.fixture
def sdk(machine):
    return SdkMachine.of(machine.simulated()) if machine.stack.has_sdk else stand_in(machine)


def picture(run):
    """What two runs of one program on one thread have in common."""
    varying = ("corr_id", "result")
    kinds = ["hip_api", "kernel_dispatch", "memory_copy", "graph_replay", "no_record"]
    slices = [one for kind in kinds for one in run.trace.slices(kind)]
    places = {one.id: place for place, one in enumerate(slices)}

    def describe(one):
        values = {k: v for k, v in one.args.items() if k not in varying}
        # Addresses differ from run to run.
        values = {k: v for k, v in values.items() if not isinstance(v, int) or v < 1 << 32}
        return one.name, one.track if one.tid is None else "", values

    flows = sorted((places[origin], places[to]) for origin, to in run.trace.flows())
    return [describe(one) for one in slices], flows


@pytest.mark.parametrize(
    ("program", "arguments", "env"),
    [
        ("copies.hip", [], {}),
        ("copies.hip", [], {"HSA_ENABLE_SDMA": "0", "GPU_FORCE_BLIT_COPY_SIZE": "64"}),
        ("graphs.hip", ["copies"], {}),
        ("odd_calls.hip", ["calls"], {}),
    ],
    ids=["copies", "copies by kernels", "graph", "odd calls"],
)
def test_both_routes_give_the_same_trace(sdk, program, arguments, env):
    direct, through_sdk = (
        sdk.run(sdk.build(program), *arguments, settings={"route": route}, env=env)
        for route in ("direct", "rocprofiler")
    )
    assert [route_of(direct), route_of(through_sdk)] == ["direct", "rocprofiler"]
    assert direct.stdout == through_sdk.stdout
    assert picture(through_sdk) == picture(direct)


def test_threads_that_share_queues_keep_their_kernels(sdk):
    run = test_hip.check_threads_on_gpus(sdk, threads=4, streams=8, rounds=20)
    assert route_of(run) == "rocprofiler"


def test_a_graphs_nodes_keep_their_order(sdk):
    test_graphs.check_chain(sdk.simulated(gpus=1), "captured", 100, 10)


def test_calls_have_their_results(sdk):
    run = sdk.run(sdk.build("odd_calls.hip"), "calls")
    results = {call.name: call.args["result"] for call in run.trace.slices("hip_api")}
    assert results["hipSetDevice"] == int(run.stdout.split()[0]) == 101
    assert results["hipLaunchKernel"] == 0


def test_children_inherit_nothing_of_the_sdks(sdk):
    def names(how):
        listing = sdk.run(sdk.build("odd_calls.hip"), "environment", how=how).stdout
        return {line.partition("=")[0] for line in listing.splitlines()}

    assert names(How.PRELOAD) - names(How.UNTRACED) == {"ROCSYS_PERFETTO"}


@pytest.mark.parametrize("ending", ["_exit", "exec"])
def test_finished_work_is_recorded_before_an_abrupt_end(sdk, ending):
    trace = sdk.run(sdk.build("odd_calls.hip"), ending).trace
    assert [kernel.name for kernel in trace.slices("kernel_dispatch")] == ["work"]
    assert trace.slices("no_record") == []


def check_migration(machine):
    env = {"HSA_XNACK": "1", "LD_PRELOAD": machine.build("sdk/driver_events.c", shared=True)}
    run = machine.run(machine.build("odd_calls.hip"), "wait", env=env | {"STAND_IN_SCRATCH": "1"})
    [move] = run.trace.slices("memory_copy")
    assert (move.name, move.dur, move.args["bytes"]) == ("Page migration", 5000, 3 * 4096)
    assert (move.args["src_agent"], move.args["dst_agent"]) == (0, 1)
    assert [kernel.name for kernel in run.trace.slices("kernel_dispatch")] == ["work"]
    assert len(run.trace.flows()) == 1
    return run


def test_page_migration(sdk):
    check_migration(sdk)


def test_a_driver_that_withholds_its_events_aborts_nothing(sdk):
    run = sdk.run(sdk.build("odd_calls.hip"), "calls", env={"HSA_XNACK": "1"})
    assert route_of(run) == "rocprofiler"
    assert run.trace.slices(name="Page migration") == []


@pytest.mark.parametrize("version", VERSIONS)
def test_each_versions_layouts(machine, version):
    scratch = check_migration(stand_in(machine, version)).trace.counter("Scratch memory", "GPU 1 *")
    assert [point.value for point in scratch] == [4096, 12288, 8192]
