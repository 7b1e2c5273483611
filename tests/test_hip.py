"""HIP calls, kernels and copies, against what the simulated driver ran."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from harness import Trace

MICROSECOND = 1000
MIB = 1 << 20


def launchers(trace):
    """For each slice that a flow leads to, the call that it comes from."""
    calls = {call.id: call for call in trace.slices("hip_api")}
    flows = trace.flows()
    assert len({to for _, to in flows}) == len(flows)
    return {to: calls[origin] for origin, to in flows}


def assert_same_times(drawn, ran):
    assert abs(drawn.ts - ran.begin) <= MICROSECOND
    assert abs(drawn.end - ran.end) <= MICROSECOND


def check_threads_on_gpus(machine, threads, streams, rounds):
    run = machine.run(machine.build("threads_on_gpus.hip"), threads, streams, rounds)
    cpus, gpus = machine.simulation.cpus, machine.simulation.gpus
    tids = {int(n): int(tid) for n, tid in re.findall(r"thread (\d+) (\d+)", run.stdout)}
    calls = launchers(run.trace)

    ran = {(cpus + w.gpu, *w.grid): w for w in run.log("kernel") if w.bytes is None}
    kernels = run.trace.slices("kernel_dispatch")
    assert len(kernels) == len(ran) == threads * gpus * streams * rounds
    numbers = defaultdict(set)
    for kernel in kernels:
        args, call = kernel.args, calls[kernel.id]
        agent, thread, place = args["agent"], args["grid_y"], args["grid_z"]
        truth = ran.pop((agent, args["grid_x"], thread, place))
        assert_same_times(kernel, truth)
        assert (kernel.name, args["symbol"]) == ("solver::step<char>", truth.name)
        assert [args[f"workgroup_{axis}"] for axis in "xyz"] == truth.workgroup
        assert args["lds"] == 128
        assert kernel.parent_track.startswith(f"GPU {agent} · gfx90a · HIP {agent - cpus} · ")
        assert kernel.track == f"Stream {args['stream']}"
        assert (call.name, call.tid) == ("hipLaunchKernel", tids[thread])
        assert (call.args["corr_id"], call.args["stream"]) == (args["corr_id"], args["stream"])
        assert call.args["numBlocks_x"] * 64 == args["grid_x"]
        numbers[agent, thread, place].add(args["stream"])
    # There are more streams than hardware queues, and each still has a track of its own.
    assert sorted(n for [n] in numbers.values()) == list(range(1, threads * gpus * streams + 1))

    ran = {(cpus + w.gpu, w.bytes): w for w in run.log("copy")}
    copies = run.trace.slices("memory_copy")
    assert len(copies) == threads * gpus
    for copy in copies:
        agent, thread = copy.args["agent"], (copy.args["bytes"] - MIB) // 4096
        assert_same_times(copy, ran.pop((agent, copy.args["bytes"])))
        assert {copy.args["stream"]} == numbers[agent, thread, 1]
        assert (calls[copy.id].name, calls[copy.id].tid) == ("hipMemcpyAsync", tids[thread])
        assert (copy.name, copy.args["dst_agent"]) == ("Host to device", agent)
        assert copy.args["src_agent"] < cpus

    end = run.trace.slices("trace_info")[-1].args
    events = (
        len(kernels)
        + len(copies)
        + len(run.trace.slices("*_api"))
        + len(run.trace.slices("process"))
    )
    assert end == {"written": events, "lost": 0, "no_record": 0, "end": "clean"}
    return run


def test_threads_on_two_gpus(each_stack):
    check_threads_on_gpus(each_stack.simulated(), threads=4, streams=8, rounds=20)


def test_two_cpu_nodes_and_eight_gpus(machine):
    run = check_threads_on_gpus(machine.simulated(cpus=2, gpus=8), threads=2, streams=2, rounds=5)
    for cpu in range(2):
        loads = [point.value for point in run.trace.counter("Load", f"CPU {cpu}")]
        assert loads and all(0 <= load <= 100 for load in loads)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1030"])
def test_other_architectures(machine, arch):
    machine = machine.simulated(gpus=1, arch=arch)
    [kernel] = machine.run(machine.build("threads_on_gpus.hip"), 1, 1, 1).trace.slices("kernel*")
    assert kernel.parent_track.startswith(f"GPU 1 · {arch} · ")
    assert kernel.args["sgpr"] == {"gfx942": 16, "gfx1030": 128}[arch]


def test_hidden_gpus_keep_their_numbers(machine):
    machine = machine.simulated(cpus=2, gpus=4)
    hidden = {"ROCR_VISIBLE_DEVICES": "3,1", "HIP_VISIBLE_DEVICES": "1"}
    run = machine.run(machine.build("threads_on_gpus.hip"), 1, 1, 1, env=hidden)
    [kernel] = run.trace.slices("kernel_dispatch")
    assert [work.gpu for work in run.log("kernel") if work.bytes is None] == [1]
    assert kernel.parent_track.startswith("GPU 3 · gfx90a · HIP 0 · ")


def test_copies_and_fills(each_stack):
    machine = each_stack.simulated()
    run = machine.run(machine.build("copies.hip"))
    calls, copies = launchers(run.trace), run.trace.slices("memory_copy")
    keys = ["bytes", "src_agent", "dst_agent", "pinned"]
    drawn = [
        "|".join([calls[copy.id].name, copy.name, *(str(copy.args.get(key, "")) for key in keys)])
        for copy in copies
    ]
    assert drawn == run.stdout.splitlines()
    assert run.trace.slices("no_record") == run.trace.slices("kernel_dispatch") == []
    for copy in copies:
        # The runtime may do one copy in several parts.
        parts = [w for w in run.log() if copy.ts - MICROSECOND <= w.begin < copy.end]
        assert_same_times(copy, replace(parts[0], end=parts[-1].end))
        assert sum(part.bytes for part in parts) == copy.args["bytes"]
        assert calls[copy.id].ts <= copy.ts
        assert copy.args["stream"] == calls[copy.id].args.get("stream", 0)


def test_counters_follow_memory_queue_and_copies(machine):
    machine = machine.simulated()
    trace = machine.run(machine.build("copies.hip")).trace

    def change(counter, under, call):
        points = trace.counter(counter, under)
        before, after = ([p.value for p in points if p.ts <= ts][-1] for ts in (call.ts, call.end))
        return after - before

    assert change("Memory in use", "GPU 1 *", trace.slices(name="hipMalloc")[-1]) == 16 * MIB
    assert change("Memory in use", "GPU 2 *", trace.slices(name="hipMalloc")[0]) == MIB
    assert change("Memory in use", "GPU 1 *", trace.slices(name="hipFree")[0]) == -16 * MIB
    assert change("Pinned memory", "CPU 0", trace.slices(name="hipHostMalloc")[0]) == 4 * MIB
    assert change("Pinned memory", "CPU 0", trace.slices(name="hipHostUnregister")[0]) == -2 * MIB

    first = trace.slices("memory_copy")[0]
    bandwidth = dict(trace.counter("Copy bandwidth", "GPU 1 *"))
    assert bandwidth[first.ts] == pytest.approx(16 * MIB * 1e9 / first.dur)
    assert bandwidth[first.end] == 0
    queued = trace.counter("Queued work", "GPU 1 *")
    assert [point.value for point in queued[:3]] == [0, 1, 0]
    assert (queued[2].ts, queued[-1].value) == (first.end, 0)


def streams_by_label(run):
    return {
        k.args["grid_x"]: (k.args["agent"], k.args["stream"]) for k in run.trace.slices("kernel*")
    }


def test_every_kind_of_stream_has_its_track(each_stack):
    machine = each_stack.simulated()
    run = machine.run(machine.build("streams.hip"))
    streams = streams_by_label(run)
    assert (streams[1], streams[3], streams[5]) == ((1, 0), (1, 0), (2, 0))
    assert (streams[2], streams[4]) == ((1, 1), (1, 2))
    assert "reused" in run.stdout
    assert [streams[label] for label in range(10, 40)] == [(1, number) for number in range(3, 33)]
    assert streams[6] == (1, 33)

    [refused] = run.trace.slices("no_record")
    assert (refused.name, refused.track, refused.args["agent"]) == ("labelled", "Stream 0", 2)
    assert launchers(run.trace)[refused.id].args["dimBlocks_x"] == 4096
    assert run.trace.slices("trace_info")[-1].args["no_record"] == 1


def test_per_thread_default_streams(machine):
    machine = machine.simulated()
    run = machine.run(machine.build("streams.hip", flags=["-fgpu-default-stream=per-thread"]))
    streams = streams_by_label(run)
    assert streams[1] == streams[2] == (1, 1)
    assert streams[3] == streams[4] == (1, 2)
    waits = run.trace.slices(name="hipStreamSynchronize")
    assert [wait.args["stream"] for wait in waits[:4]] == [1, 1, 2, 2]


def test_modules_with_kernels_of_one_name(machine):
    run = machine.run(machine.build("modules.hip", libs=["hiprtc"]))
    keys = ["grid_x", "grid_y", "grid_z", "workgroup_x", "workgroup_y", "lds"]
    kernels = [
        (k.name, *(k.args[key] for key in keys)) for k in run.trace.slices("kernel_dispatch")
    ]
    assert kernels == [("tuned", 32, 6, 4, 16, 2, 1124), ("tuned", 100, 1, 1, 50, 1, 8192)]
    assert [call.args["kname"] for call in run.trace.slices(name="hipModuleGetFunction")] == [
        "tuned"
    ] * 2


@pytest.mark.parametrize("sources", ["hip", "kernel", "copy", "kernel,copy"])
def test_sources_choose_what_is_recorded(machine, sources):
    run = machine.run(machine.build("threads_on_gpus.hip"), 1, 1, 1, settings={"sources": sources})
    categories = {"hip": "hip_api", "kernel": "kernel_dispatch", "copy": "memory_copy"}
    drawn = Counter(one.category for one in run.trace.slices())
    assert set(drawn) == {"trace_info", *(categories[source] for source in sources.split(","))}
    assert run.trace.counter("Memory in use") == []


def test_the_trace_says_how_it_was_made(machine):
    program = machine.build("threads_on_gpus.hip")
    run = machine.run(program, 1, 1, 1, env={"RANK": "3", "WORLD_SIZE": "8"})
    start = run.trace.slices("trace_info", "Trace start")[-1].args
    assert start["command"] == f"{program} 1 1 1"
    assert (start["pid"], start["rank"], start["ranks"], start["route"]) == (
        run.pid,
        3,
        8,
        machine.route or "direct",
    )
    assert "libamdhip64" in start["libraries"]
    assert (
        run.trace.value(f"select name from process where pid = {run.pid}")
        == "threads_on_gpus (rank 3)"
    )
    assert run.stderr.startswith(f"rocsys-perfetto: wrote {run.traces[0]} (")


def test_traces_of_one_host_can_be_concatenated(machine, tmp_path):
    program = machine.build("threads_on_gpus.hip")
    runs = [machine.run(program, 2, 2, 5, settings={"compress": on}) for on in ("on", "off")]
    both = tmp_path / "both.pftrace"
    both.write_bytes(b"".join(run.traces[0].read_bytes() for run in reversed(runs)))
    joined = Trace(both)
    for table in ("slice", "flow", "counter"):
        count = f"select count(*) from {table}"
        assert joined.value(count) == sum(run.trace.value(count) for run in runs)
