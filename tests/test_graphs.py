"""hipGraph replays, on the real runtimes."""

import pytest


def replays_with_their_work(trace):
    """The work inside each replay, by node, once it is clear that all leads to its launch."""
    launches = {call.id: call for call in trace.slices("hip_api", "hipGraphLaunch")}
    slices = {one.id: one for one in trace.slices("graph_replay")}
    flows = {to: origin for origin, to in trace.flows()}
    assert set(flows) == set(slices), "flows lead to the replays, and nowhere else"
    parents = dict(trace.query("select id, parent_id from slice"))
    replays = {}
    for work in trace.slices("kernel_dispatch") + trace.slices("memory_copy"):
        replay = slices[parents[work.id]]
        assert replay.ts <= work.ts <= work.end <= replay.end
        assert (replay.name, replay.track, work.args["stream"]) == ("Graph 1", "Stream 1", 1)
        for key in ("corr_id", "graph", "replay"):
            assert work.args[key] == replay.args[key]
        assert launches[flows[replay.id]].args["corr_id"] == work.args["corr_id"]
        replays.setdefault(replay.args["replay"], {})[work.args["node"]] = work
    assert trace.slices("no_record") == []
    assert sorted(replays) == list(range(len(launches)))
    return [[nodes[node] for node in range(len(nodes))] for _, nodes in sorted(replays.items())]


def check_chain(machine, shape, nodes, replays):
    run = machine.run(machine.build("graphs.hip"), shape, nodes, replays)
    drawn = [kernel for replay in replays_with_their_work(run.trace) for kernel in replay]
    expected = [(["even", "odd"][node % 2], node + 1) for node in range(nodes)] * replays
    assert [(kernel.name, kernel.args["grid_x"]) for kernel in drawn] == expected
    assert len(run.trace.slices("graph_replay")) == replays
    ran = [work for work in run.log("kernel") if work.bytes is None]
    for kernel, truth in zip(drawn, ran, strict=True):
        assert abs(kernel.ts - truth.begin) <= 1000 and abs(kernel.end - truth.end) <= 1000


def test_eight_nodes_replayed_64_times(each_stack):
    check_chain(each_stack.simulated(gpus=1), "captured", 8, 64)


def test_replays_in_quick_succession_crash_nothing_and_keep_their_times(each_stack):
    check_chain(each_stack.simulated(gpus=1, kernel_ns=100), "captured", 16, 2000)


@pytest.mark.parametrize(("shape", "nodes"), [("captured", 1000), ("built", 6)])
def test_nodes_keep_their_numbers(machine, shape, nodes):
    check_chain(machine.simulated(gpus=1), shape, nodes, 3)


def test_copies_and_fills_in_a_graph(each_stack):
    machine = each_stack.simulated(gpus=1)
    replays = replays_with_their_work(machine.run(machine.build("graphs.hip"), "copies").trace)
    expected = [
        ("Host to device", 1 << 20),
        ("Fill", 8192),
        ("even", None),
        ("Device to device", 4096),
        ("Device to host", 1 << 19),
    ]
    assert [[(work.name, work.args.get("bytes")) for work in one] for one in replays] == [
        expected
    ] * 3


def test_branches_that_overlap(each_stack):
    machine = each_stack.simulated(gpus=1)
    replays = replays_with_their_work(machine.run(machine.build("graphs.hip"), "forked").trace)
    expected = [("even", 1), ("sim_ns", 2), ("sim_ns", 2), ("odd", 4)]
    assert [[(work.name, work.args["grid_x"]) for work in one] for one in replays] == [expected] * 3
    for one in replays:
        assert [abs(work.dur - 5_000_000) <= 1000 for work in one[1:3]] == [True, True]


def test_an_update_changes_only_later_replays(machine):
    replays = replays_with_their_work(
        machine.run(machine.build("graphs.hip"), "updated", 2, 2).trace
    )
    assert [[work.args["grid_x"] for work in one] for one in replays] == [
        [1, 2],
        [1, 2],
        [101, 102],
    ]
