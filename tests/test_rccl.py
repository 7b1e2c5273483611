"""RCCL: Debian's own, and a stand-in for the calls that it does not have yet."""

import sys
from contextlib import ExitStack

import pytest

from harness.machine import PROGRAMS, Machine, Simulation
from harness.trace import Trace
from tools import rocm
from tools.loopback import SIMULATED_RCCL_ENV

SHARED = ("bytes", "comm", "seq", "ranks")


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    with ExitStack() as cleanup:
        # Counters merge changes that are only microseconds apart.
        simulation = Simulation(cpus=2, kernel_ns=50_000)
        yield Machine(rocm.TRIXIE, simulation, tmp_path_factory.mktemp("rccl"), cleanup)


def scenario(machine, name, **options):
    roctx = machine.build("roctx/rocprofiler-sdk-roctx.c", shared=True)
    program = machine.build("rccl/scenarios.hip", libs=["rccl", roctx])
    return machine.run(program, name, env=SIMULATED_RCCL_ENV, **options)


@pytest.fixture(scope="module")
def trace(debian):
    return scenario(debian, "one_process").trace


def during(trace, step, category):
    """The calls made in a step's ranges, or the work that those launched."""
    ranges = trace.slices("marker_api", step)
    inside = [
        call
        for call in trace.slices("*_api", "[hn]*")
        if any(one.ts < call.ts < one.end for one in ranges)
    ]
    ids = {call.args.get("corr_id") for call in inside}
    found = [one for one in trace.slices(category) if one.args["corr_id"] in ids]
    found.sort(key=lambda one: one.args["corr_id"])
    return [one for one in found if not one.name.startswith("ncclGroup")]


def pick(one, *keys):
    return tuple(one.args.get(key) for key in keys)


def kernels(trace, step, rank):
    found = during(trace, step, "kernel_dispatch")
    return [kernel for kernel in found if f"HIP {rank}" in kernel.parent_track]


# Each call's bytes, what rank 0 sends and receives, and the bus bytes. The root is rank 1.
OPERATIONS = {
    "ncclAllReduce": (400, 400, 400, 400),
    "ncclAllGather": (800, 400, 800, 400),
    "ncclReduceScatter": (800, 800, 400, 400),
    "ncclReduce": (400, 400, 0, 400),
    "ncclBroadcast": (400, 0, 400, 400),
    "ncclBcast": (400, 0, 400, 400),
    "ncclGather": (800, 400, 0, 400),
    "ncclScatter": (800, 0, 400, 400),
    "ncclAllToAll": (800, 800, 800, 400),
    "ncclAllToAllv": (120, 120, 120, 60),
}


def test_each_collective_is_one_call_and_one_kernel(trace):
    [comm] = {call.args["comm"] for call in during(trace, "init", "rccl_api")}
    assert 0 <= comm < 1 << 63
    calls = during(trace, "operations", "rccl_api")
    for rank, last_bytes in enumerate([120, 280]):
        sizes = [*(sizes[0] for sizes in OPERATIONS.values())][:-1] + [last_bytes]
        expected = [(name, sizes[seq], comm, seq, 2) for seq, name in enumerate(OPERATIONS)]
        own = [call for call in calls if call.args["rank"] == rank]
        assert [(call.name, *pick(call, *SHARED)) for call in own] == expected
        assert [call.args.get("root") for call in own] == [None] * 3 + [1] * 5 + [None] * 2
        served = kernels(trace, "operations", rank)
        assert [pick(kernel, "collective", *SHARED) for kernel in served] == expected
        assert [pick(k, "stream", "fused") for k in served] == [
            pick(c, "stream", "fused") for c in own
        ]


def test_counters_follow_the_kernels(trace):
    served = kernels(trace, "operations", 0)
    sent, received, bandwidth = (
        dict(trace.counter(name, "GPU*HIP 0*"))
        for name in ("RCCL bytes sent", "RCCL bytes received", "RCCL bus bandwidth")
    )

    def total(counter, ts):
        return max((value for at, value in counter.items() if at <= ts), default=0)

    for kernel, (_, *moved, bus_bytes) in zip(served, OPERATIONS.values(), strict=True):
        assert [total(c, kernel.end) - total(c, kernel.ts) for c in (sent, received)] == moved
        rate = bandwidth[max(at for at in bandwidth if at <= kernel.ts)]
        assert rate == pytest.approx(bus_bytes / kernel.dur * 1e9, rel=1e-3)


def test_messages_are_counted_for_each_direction(trace):
    calls = during(trace, "messages", "rccl_api")
    assert [(call.name, *pick(call, "rank", "peer", "seq", "bytes")) for call in calls] == [
        *[("ncclSend", 0, 1, 0, 400), ("ncclRecv", 1, 0, 0, 400)],
        *[("ncclSend", 0, 1, 1, 400), ("ncclRecv", 1, 0, 1, 400)],
        *[("ncclRecv", 0, 1, 0, 400), ("ncclSend", 1, 0, 0, 400)],
    ]
    served = [pick(kernel, "collective", "seq") for kernel in kernels(trace, "messages", 0)]
    assert served == [("ncclSend", 0), ("ncclSend", 1), ("ncclRecv", 0)]


def test_a_fused_kernel_has_the_sum(trace):
    for rank in (0, 1):
        [kernel] = kernels(trace, "fused", rank)
        assert pick(kernel, "collective", "bytes", "seq", "fused") == ("ncclAllReduce", 1200, 10, 2)


def test_two_communicators_share_a_group_and_a_stream(trace):
    for rank in (0, 1):
        small, large = kernels(trace, "null stream", rank)
        # The second was made in a pause, and used once in it.
        assert [pick(one, "bytes", "seq") for one in (small, large)] == [(64, 12), (1 << 20, 1)]
        assert small.args["grid_x"] < large.args["grid_x"]
        assert small.args["comm"] != large.args["comm"]
    assert len({call.args["comm"] for call in during(trace, "null stream", "rccl_api")}) == 2


def test_replays_carry_what_was_captured_in_a_pause(trace):
    replayed = [kernel for kernel in trace.slices("kernel_dispatch") if "graph" in kernel.args]
    for rank in (0, 1):
        own = [kernel for kernel in replayed if f"HIP {rank}" in kernel.parent_track]
        assert [pick(kernel, "collective", "bytes", "seq", "ranks") for kernel in own] == [
            ("ncclAllReduce", 256, 2, 2),
            ("ncclAllGather", 512, 3, 2),
        ] * 3


def test_each_data_type_on_an_unseen_communicator_of_one_rank(trace):
    assert not trace.slices("rccl_api", "ncclCommInitAll")
    calls = during(trace, "one rank", "rccl_api")
    assert [call.args["bytes"] for call in calls] == [10, 10, 40, 40, 80, 80, 20, 40, 80, 20]
    assert [pick(call, "seq", "ranks", "rank") for call in calls] == [(n, 1, 0) for n in range(10)]
    copies = during(trace, "one rank", "memory_copy")
    assert [pick(copy, "collective", *SHARED) for copy in copies] == [
        (call.name, *pick(call, *SHARED)) for call in calls
    ]


def test_refused_calls_are_not_counted(trace):
    *refused, in_place = during(trace, "refused", "rccl_api")
    assert [pick(call, "result", "bytes") for call in refused] == [(4, None)] * 3
    assert pick(in_place, "result", "seq") == (0, 10)
    [own_copy] = during(trace, "refused", "memory_copy")
    assert "collective" not in own_copy.args


def about(trace):
    return trace.slices("trace_info", "Trace start")[-1].args


def test_a_process_that_has_every_rank_is_given_none(trace):
    assert "rank" not in about(trace)
    assert "librccl.so" in about(trace)["libraries"]


def test_processes_agree_and_take_their_ranks(debian):
    traces = sorted(
        map(Trace, scenario(debian, "two_processes").traces), key=lambda t: about(t)["rank"]
    )
    assert [(about(trace)["rank"], about(trace)["ranks"]) for trace in traces] == [(0, 2), (1, 2)]
    first, second = ([pick(k, *SHARED) for k in t.slices("kernel_dispatch")] for t in traces)
    assert first == second == [(100, first[0][1], 0, 2), (200, first[0][1], 1, 2)]


def test_the_source_can_be_off(debian):
    for path in (paths := scenario(debian, "two_processes", settings={"sources": "-rccl"}).traces):
        trace = Trace(path)
        assert not trace.slices("rccl_api")
        assert [pick(kernel, "collective") for kernel in trace.slices("kernel_dispatch")] == [
            (None,)
        ] * 2
    assert len(paths) == 2


def newer(host, rank, env=None):
    library = host.build("rccl/rccl-newer.c", shared=True)
    return host.run(sys.executable, PROGRAMS / "rccl/newer.py", library, rank, env=env).trace


def test_members_agree_on_communicators_made_in_newer_ways(host):
    traces = [newer(host, rank) for rank in (0, 1)]
    calls = [trace.slices("rccl_api", "ncclAllReduce") for trace in traces]
    first, second = ([call.args["comm"] for call in own] for own in calls)
    assert first[:-1] == second[:-1]
    assert len({*first, *second}) == 8
    assert {call.args["bytes"] for own in calls for call in own} == {1 << 33}
    assert [about(trace)["rank"] for trace in traces] == [0, 1]


def test_a_launchers_rank_stays(host):
    assert about(newer(host, 1, env={"RANK": "9"}))["rank"] == 9


@pytest.mark.parametrize("collective", ["AllReduce", "AllGather"])
def test_rccls_own_tests_pass_under_the_tracer(debian, collective):
    """With one rank, their results come from copies, which the simulated GPU carries out."""
    program = debian.stack.prefix / "libexec/rocm/librccl1-tests/UnitTests"
    choice = {"UT_MIN_GPUS": "1", "UT_MAX_GPUS": "1", "UT_PROCESS_MASK": "1"}
    choice |= {"UT_DATATYPES": "ncclFloat32", "UT_REDOPS": "sum"}
    # The program closes its worker's pipes without waiting for it. The worker must not die of that.
    shell = ["bash", "-o", "pipefail", "-c", 'trap "" PIPE; "$@" | cat', "bash"]
    command = [*shell, program, f"--gtest_filter={collective}.OutOfPlace"]
    run = debian.run(*command, env=SIMULATED_RCCL_ENV | choice)
    traces = [Trace(path) for path in run.traces]
    calls = [call for one in traces for call in one.slices("rccl_api", f"nccl{collective}")]
    copies = [
        copy for one in traces for copy in one.slices("memory_copy") if "collective" in copy.args
    ]
    assert calls
    assert [pick(copy, *SHARED) for copy in copies] == [pick(call, *SHARED) for call in calls]
