"""Backend `system`, against Debian's `traced` and `perfetto` on private sockets."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import How, Trace
from harness.obedient import Obedient, counted, ending, texts
from tools.project import ROOT
from tools.traced import private_traced

SOURCE = 'data_sources { config { name: "rocsys" } }\n'
PLAIN = SOURCE + "buffers { size_kb: 65536 }\n"
STREAMED = PLAIN + "write_into_file: true file_write_period_ms: 100 flush_period_ms: 100\n"
SYSTEM = {"backend": "system"}


@pytest.fixture
def sockets():
    with private_traced() as traced:
        yield traced


@pytest.fixture
def traced(sockets):
    sockets.start()
    return sockets


def obedient(host, traced, backend="system", **how):
    return Obedient(host, settings={"backend": backend}, env=traced.env, **how)


def kernel_times(trace):
    return [(kernel.ts, kernel.end) for kernel in trace.slices("kernel_dispatch")]


def test_two_programs_and_the_system_share_one_time_base(machine, traced):
    machine = machine.simulated()
    program = machine.build("kernels_then_wait.hip")
    traced.start_probes()
    stats = 'name: "linux.sys_stats" sys_stats_config { meminfo_period_ms: 20 }'
    recording = traced.record(PLAIN + f"data_sources {{ config {{ {stats} }} }}")
    began = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    one = machine.start(program, 3, settings=SYSTEM, env=traced.env)
    both = machine.run(program, 5, settings={"backend": "file,system"}, env=traced.env)
    one = one.wait()
    ended = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    trace = Trace(recording.stop())

    assert one.traces == []
    assert len(kernel_times(trace)) == 8
    assert set(kernel_times(both.trace)) < set(kernel_times(trace))
    ran = [work.begin for work in both.log("kernel") if "work" in work.name]
    assert [begin for begin, _ in kernel_times(both.trace)] == pytest.approx(ran, abs=1000)
    assert len(trace.slices("hip_api", "hipGetDeviceCount")) == 2
    assert len(trace.flows()) == 8
    assert all(kernel.parent_track.startswith("GPU") for kernel in trace.slices("kernel_dispatch"))
    assert [end.args["lost"] for end in trace.slices("trace_info", "Trace end")] == [0, 0]
    assert began < kernel_times(trace)[0][0] < ended
    assert any(began < reading.ts < ended for reading in trace.counter("MemFree"))


def test_late_and_overlapping_recordings_each_stand_alone(host, traced):
    program = obedient(host, traced, "system,file").do("push outer", "mark a", "sleep 200")
    traced.await_source("rocsys")
    first = traced.record(PLAIN)
    program.do("mark b", "sleep 200")
    second = traced.record(STREAMED)
    program.do("mark c")
    first = Trace(first.stop())
    program.do("mark d", "pop outer")
    second = Trace(second.stop())
    third = traced.record(PLAIN)
    run = program.do("mark e").process.wait()

    assert texts(first) == ["outer", "b", "c"]
    assert texts(second) == ["outer", "c", "d"]
    assert texts(Trace(third.stop())) == ["e"]
    assert texts(run.trace) == ["outer", *"abcde"]
    [whole], [continued] = (trace.slices("marker_api", "outer") for trace in (run.trace, second))
    assert (continued.ts, continued.dur) == (whole.ts, whole.dur)
    assert [ending(trace)["written"] for trace in (first, second)] == [2, 2]
    assert len(run.trace.slices("trace_info", "Trace end")) == 1
    assert first.slices("trace_info", "Trace start")[0].args["pid"] == run.pid


def test_names_and_tracks_survive_a_hundred_wraps(host, traced):
    recording = traced.record(SOURCE + "buffers { size_kb: 1024 }")
    obedient(host, traced).send("count 3000000").process.wait()
    trace = Trace(recording.stop(), check=False)
    assert trace.problems()["traced_buf_chunks_overwritten"] > 0
    kept = counted(trace)
    assert kept[-1] == 2_999_999 and 10_000 < len(kept) < 60_000


def test_a_kernel_outlasts_many_flushes_of_a_recording_that_it_joined_late(machine, traced):
    machine = machine.simulated(kernel_ns=3_000_000_000)
    program = machine.build("kernels_then_wait.hip")
    recording = traced.record(STREAMED + "write_flush_mode: WRITE_FLUSH_ENABLED")
    time.sleep(1)
    machine.run(program, 1, settings=SYSTEM, env=traced.env)
    trace = Trace(recording.stop())
    [(begin, end)] = kernel_times(trace)
    assert end - begin == pytest.approx(3e9, rel=0.2)
    flushes = "select count(*) from metadata where name = 'all_data_source_flushed_ns'"
    assert trace.value(f"{flushes} and int_value between {begin} and {end}") > 8


def test_a_config_chooses_among_the_sources(machine, traced):
    machine = machine.simulated()
    chosen = traced.record(PLAIN.replace('"rocsys"', '"rocsys" legacy_config: "Kernel, hsa"'))
    everything = traced.record(PLAIN)
    run = machine.run(machine.build("query_work.hip"), settings=SYSTEM, env=traced.env)
    chosen, everything = Trace(chosen.stop()), Trace(everything.stop())
    assert {one.category for one in chosen.slices()} == {"kernel_dispatch", "trace_info"}
    assert {"hip_api", "memory_copy"} < {one.category for one in everything.slices()}
    assert kernel_times(chosen) == kernel_times(everything)
    assert chosen.value("select count(*) from counter") == 0
    assert "asks for source hsa" in run.stderr


def test_a_forked_child_writes_a_file_and_a_failed_exec_changes_nothing(host, traced):
    recording = traced.record(PLAIN)
    program = obedient(host, traced, how=How.RUN)
    run = program.send("mark a", "fork child", "exec ./no-program", "mark b").process.wait()
    assert "forked" in run.stderr
    assert texts(run.trace) == ["child"]
    assert texts(Trace(recording.stop())) == ["a", "b"]


def test_a_missing_or_restarted_service_is_joined_when_it_comes(host, sockets):
    program = obedient(host, sockets).do("mark unheard")
    program.process.wait_for("traced does not answer")
    for text in ("first", "second"):
        service = sockets.start()
        sockets.await_source("rocsys")
        recording = sockets.record(PLAIN)
        program.do(f"mark {text}")
        assert texts(Trace(recording.stop())) == [text]
        sockets.record(PLAIN)
        service.kill()
        service.wait()
        program.do("count 1000", "sleep 200")
    assert program.process.wait().status == 0


def test_with_no_service_the_program_is_told_and_our_thread_stays_apart(host, sockets):
    process = obedient(host, sockets).do("mark unheard").process
    process.wait_for("traced does not answer")
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    [task] = [task for task in tasks if (task / "comm").read_text() == "rocsys-service\n"]
    blocked = int(re.findall(r"SigBlk:\s*(\w+)", (task / "status").read_text())[0], 16)
    assert blocked >> (signal.SIGTERM - 1) & 1
    assert sorted(os.listdir(f"/proc/{process.pid}/fd")) == ["0", "1", "2"]
    run = process.wait()
    assert (run.status, run.traces) == (0, [])
    assert "nothing was recorded" in run.stderr


def test_a_stopped_service_costs_only_its_own_events_and_they_are_counted(host, sockets):
    service = sockets.start()
    recording = sockets.record(PLAIN)
    program = obedient(host, sockets, "system,file").do("mark before", "sleep 300")
    service.send_signal(signal.SIGSTOP)
    program.do("count 400000", "sleep 1000")
    service.send_signal(signal.SIGCONT)
    run = program.do("sleep 1000", "mark after").process.wait()

    assert counted(run.trace) == range(400_000)
    trace = Trace(recording.stop(), check=False)
    end = ending(trace)
    assert texts(trace) == ["before", "after"]
    assert end["written"] == trace.value("select count(*) from slice where category = 'marker_api'")
    assert end["lost"] > 0 and end["written"] + end["lost"] == 400_002
    assert f"{end['written']} events written, {end['lost']} lost" in run.stderr


def test_a_program_starts_and_ends_while_the_service_is_stopped(host, sockets):
    sockets.start().send_signal(signal.SIGSTOP)
    run = obedient(host, sockets, "system,file").send("count 10").process.wait()
    assert counted(run.trace) == range(10)


@pytest.mark.parametrize(
    "config", sorted(ROOT.glob("ui-configs/*.textproto")), ids=lambda f: f.stem
)
def test_each_shipped_config_records_with_both_services(machine, traced, config):
    machine = machine.simulated()
    recording = traced.record(config.read_text())
    settings = {"backend": "system,inprocess", "trace_config": config}
    run = machine.run(machine.build("kernels_then_wait.hip"), 4, settings=settings, env=traced.env)
    assert len(kernel_times(run.trace)) == 4
    assert kernel_times(Trace(recording.stop())) == kernel_times(run.trace)


def test_the_shipped_flight_recorder_can_be_copied_while_it_runs(host, traced, tmp_path):
    traced.record((ROOT / "ui-configs/flight-recorder.textproto").read_text())
    obedient(host, traced).do("mark so-far", "sleep 500")
    traced.perfetto("--clone-by-name", "rocm-flight-recorder", "-o", tmp_path / "copy")
    assert texts(Trace(tmp_path / "copy")) == ["so-far"]
