"""Recording only some of a run: pauses, timers, ranks and the command `control`."""

import os
import socket
from pathlib import Path

import pytest

from harness import How
from harness.trace import Trace
from test_embedding import linked, names

MISSED_AN_EDGE = 75
NEVER_LATE_MS = 10**9


def edges_program(machine):
    roctx = machine.build("roctx/rocprofiler-sdk-roctx.c", shared=True)
    return linked(machine, "window_edges.hip", libs=[roctx])


def socket_name(pid):
    return f"rocsys-perfetto/{os.stat('/proc/self/ns/pid').st_ino}/{pid}"


def control(host, process, action):
    """A tracer listens a moment after its process has started ROCm."""
    process.wait_for(lambda: host.tool("control", process.pid, action, status=None).status == 0)


def by_api(host, machine, settings):
    settings |= {"paused": "on"}
    return machine.run(edges_program(machine), "api", NEVER_LATE_MS, settings=settings)


def by_timer(host, machine, settings):
    for ms in [1000, 4000, 16000]:
        settings |= {"delay": f"{ms} ms", "duration": f"{ms} ms"}
        run = machine.run(edges_program(machine), "wait", ms, settings=settings, status=None)
        if run.status != MISSED_AN_EDGE:
            break
    return run


def by_command(host, machine, settings):
    command = (edges_program(machine), "wait", NEVER_LATE_MS)
    process = machine.start(*command, how=How.RUN, options=["--paused"], settings=settings)
    for action in ["start", "stop"]:
        process.wait_for(f"awaits {action}")
        control(host, process, action)
    return process.wait()


@pytest.mark.parametrize("open_window", [by_api, by_timer, by_command])
def test_a_window_holds_what_began_in_it(host, machine, open_window):
    run = open_window(host, machine, {"sources": "-roctx"})
    assert run.status == 0, run
    first_pause, last_pause = run.trace.slices("tracer", "Paused")
    inside, across = kernels = run.trace.slices("kernel_dispatch")
    assert [kernel.name.split("(")[0] for kernel in kernels] == ["inside", "across_closing"]
    assert all(kernel.args["sgpr"] for kernel in kernels)
    assert first_pause.end < inside.ts and across.dur > 0
    launches = run.trace.slices("hip_api", "hipLaunchKernel")
    arrows = [(launch.id, kernel.id) for launch, kernel in zip(launches, kernels, strict=True)]
    assert sorted(map(tuple, run.trace.flows())) == arrows
    assert launches[1].ts < last_pause.ts
    [held] = [found for found in run.trace.slices("marker_api") if found.tid]
    assert held.name == "across closing" and held.ts < inside.ts and across.end < held.end


def test_windows_repeat_and_count_from_before_the_first_event(host):
    settings = {"delay": "100 ms", "duration": "100 ms", "repeat": 0}
    trace = host.run(linked(host, "embedding.c"), "windows", settings=settings).trace
    marks, pauses = trace.slices("marker_api"), trace.slices("tracer", "Paused")
    windows = {sum(pause.ts < mark.ts for pause in pauses) for mark in marks}
    assert len(windows) >= 3


def test_a_window_starts_no_thread_in_a_process_that_records_nothing(host):
    settings = {"delay": "1 ms", "duration": "1 ms", "repeat": 0}
    run = host.run("grep", "Threads", "/proc/self/status", settings=settings)
    assert (run.stdout.split(), run.traces) == (["Threads:", "1"], [])


@pytest.mark.parametrize(
    "ranks, rank, records",
    [("0-3,8", "8", True), ("0-3,8", "4", False), ("1", "", True), ("none", "", False)],
)
def test_a_rank_that_is_left_out_is_inert(machine, ranks, rank, records):
    program = machine.build("kernels_then_wait.hip")
    process = machine.start(program, 1, settings={"ranks": ranks}, env={"RANK": rank})
    process.wait_for("launched")
    threads = [name.read_text() for name in Path(f"/proc/{process.pid}/task").glob("*/comm")]
    run = process.wait()
    assert any(name.startswith("rocsys-") for name in threads) == records
    assert (run.status, len(run.traces), bool(run.stderr)) == (0, records, records)


def test_a_snapshot_writes_what_the_flight_recorder_keeps(host, machine):
    program = machine.build("kernels_then_wait.hip")
    process = machine.start(program, 3, settings={"keep_last": "10 MB"})
    process.wait_for("launched")
    process.wait_for(lambda: f"@{socket_name(process.pid)}\n" in Path("/proc/net/unix").read_text())
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(f"\0{socket_name(process.pid)}")
        line.send(b"?")
        assert b"does not know this order" in line.recv(100)
    said = host.tool("control", process.pid, "Snapshot").stderr
    [snapshot] = [path for path in process.traces if "snapshot" in path.name]
    assert f"process {process.pid} wrote {snapshot}" in said
    assert len(names(Trace(snapshot), "kernel_dispatch")) == 3
    assert process.wait().status == 0


@pytest.mark.parametrize("how", [How.UNTRACED, How.PRELOAD], ids=["untraced", "control off"])
def test_control_fails_cleanly_where_no_tracer_listens(host, machine, how):
    program = machine.build("kernels_then_wait.hip")
    process = machine.start(program, 1, how=how, settings={"control": "off"})
    process.wait_for("launched")
    [line] = host.tool("control", process.pid, "stop", status=1).stderr.splitlines()
    assert f"no tracer listens in process {process.pid}" in line
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(f"\0{socket_name(process.pid)}")
        impostor.listen()
        said = host.tool("control", process.pid, "stop", status=1).stderr
        assert f"process {os.getpid()} has taken its socket" in said
    assert process.wait().status == 0
    assert "there is no process" in host.tool("control", 2**31 - 1, "stop", status=1).stderr
