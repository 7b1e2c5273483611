"""Hardware counters, against a stand-in for rocprofiler-sdk."""

import pytest

from harness.sdk import play, stand_in
from tools import sdk_stand_in

DISPATCHES = "first,1,0 second,1,0 first,2,0 first,1,0"
VERSIONS = ["0.4.0", "0.5.0", "1.0.0"]


def count(machine, counters, version="1.0.0", dispatches=DISPATCHES, **settings):
    return play(machine, dispatches, version, sources="+counters", counters=counters, **settings)


def values(trace, name):
    # The trace processor spells the dot of `counter.NAME` as an underscore.
    return [kernel.args.get(f"counter_{name}") for kernel in trace.slices("kernel_dispatch")]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_kernel_has_its_counters_whichever_is_reported_first(machine, version):
    trace = count(machine, "sq_waves, GRBM_COUNT", version).trace
    assert values(trace, "SQ_WAVES") == [8, 12, 16, 20]
    assert values(trace, "GRBM_COUNT") == [2.5] * 4
    kernel = trace.slices("kernel_dispatch")[2]
    assert trace.counter("SQ_WAVES", under="GPU 2*") == [(kernel.ts, 16), (kernel.end, 0)]
    assert not trace.slices("no_record")


def test_hips_host_functions_are_not_taken_for_kernels(machine):
    machine = stand_in(machine)
    settings = {"sources": "+counters", "counters": "GRBM_COUNT"}
    run = machine.run(machine.build("odd_calls.hip"), "plain", settings=settings)
    assert values(run.trace, "GRBM_COUNT") == [2.5]


def test_the_filter_chooses_kernels_and_the_report_has_their_counters(machine):
    run = count(machine, "SQ_WAVES", kernel_filter="FIR*")
    assert values(run.trace, "SQ_WAVES") == [8, None, 16, 20]
    assert "SQ_WAVES" in machine.tool("report", run.traces[0]).stdout


@pytest.mark.parametrize("version", ["0.4.0", "1.0.0"])
def test_a_device_is_read_from_its_first_kernel_on(machine, version):
    machine = machine.simulated(kernel_ns=100_000_000)
    trace = count(machine, "SQ_WAVES", version, "first,2,0 first,2,0", counter_scope="device").trace
    readings = trace.counter("SQ_WAVES", under="GPU 2*")
    assert len(readings) > 1 and {reading.value for reading in readings} == {8}
    assert not trace.counter("SQ_WAVES", under="GPU 1*")
    assert values(trace, "SQ_WAVES") == [None, None]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"counters": "SQ_WAVS"}, 'gfx90a has no counter "SQ_WAVS"; the nearest is SQ_WAVES'),
        ({"counters": "SQ_WAVES,GRBM_COUNT,SQ_INSTS,SQ_CYCLES"}, "do not fit one pass"),
        ({"kernel_filter": "third"}, "kernel_filter matched none of the kernels"),
    ],
)
def test_a_mistake_is_told_once_and_the_job_is_traced(machine, settings, message):
    run = count(machine, dispatches="first,1,0 second,1,0", **{"counters": "SQ_WAVES"} | settings)
    assert run.stderr.count(message) == 1
    assert values(run.trace, "SQ_WAVES") == [None, None]


def test_without_the_sdk_the_user_hears_why(machine):
    assert "route rocprofiler is not available: " in count(machine, "SQ_WAVES", None).stderr


def test_doctor_lists_what_the_gpu_offers(machine, tmp_path):
    machine = machine.simulated(arch="gfx1030")
    folder = sdk_stand_in.install(tmp_path / "rocm").parent
    brief, full = (
        machine.tool("doctor", folder, *flags, status=None).stdout for flags in ([], ["--counters"])
    )
    assert "Hardware counters of gfx1030\n  4 counters" in brief
    assert "SQ_WAVES What it counts" in " ".join(full.split())
    assert "simd_count" not in full
