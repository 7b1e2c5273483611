"""The gauges of GPUs, CPUs and the process."""

from collections import defaultdict
from dataclasses import replace

import pytest

from harness import How
from tools.project import SIMULATOR

GIB = 1 << 30
IDLE_AND_BUSY = {
    "Busy": (0, 100),
    "Memory busy": (0, 25),
    "Power": (42, 242),
    "Temperature (edge)": (35, 65),
    "Temperature (junction)": (40, 70),
    "Temperature (mem)": (38, 68),
    "Clock (sclk)": (800, 1700),
    "Clock (mclk)": (1600, 1600),
}
GPU_GAUGES = {*IDLE_AND_BUSY, "VRAM used"}
TOTALS = {"User time", "Kernel time", "Page faults", "Context switches"}
PROCESS_GAUGES = {"Resident memory", "Virtual memory", "Peak memory", *TOTALS}


def gauges(run):
    """The values of each counter, by agent (`GPU 2`, or `process`) and name."""
    found = defaultdict(lambda: defaultdict(list))
    for parent, name, value in run.trace.query("""
        select ifnull(parent.name, '') as parent, track.name, value from counter
        join track on track.id = counter.track_id
        left join track parent on parent.id = track.parent_id order by ts
    """):
        agent = parent.split(" · ")[0] if parent.startswith(("CPU", "GPU")) else "process"
        found[agent][name].append(value)
    return {agent: dict(counters) for agent, counters in found.items()}


def gpus_with_gauges(found):
    return {agent: GPU_GAUGES & set(own) for agent, own in found.items() if GPU_GAUGES & set(own)}


def test_every_gauge_is_under_its_agent_with_the_drivers_values(machine):
    machine = machine.simulated(cpus=2, gpus=2)
    found = gauges(machine.run(machine.build("telemetry.hip")))
    assert gpus_with_gauges(found) == {"GPU 2": GPU_GAUGES, "GPU 3": GPU_GAUGES}
    for name, (idle, busy) in IDLE_AND_BUSY.items():
        assert max(found["GPU 2"][name]) == busy, name
        assert set(found["GPU 3"][name]) == {idle}, name
    assert max(found["GPU 3"]["VRAM used"]) < GIB <= max(found["GPU 2"]["VRAM used"]) < 2 * GIB

    for cpu in ("CPU 0", "CPU 1"):
        assert all(0 <= load <= 100 for load in found[cpu]["Load"])

    process = found["process"]
    assert set(process) >= PROCESS_GAUGES
    for name in TOTALS:
        assert process[name] == sorted(process[name]), name
        assert process[name][-1] > 0, name
    assert 1 << 20 < max(process["Resident memory"]) <= max(process["Peak memory"])
    assert max(process["Virtual memory"]) > GIB


def test_a_missing_file_drops_only_its_track(machine, tmp_path):
    machine = machine.simulated()
    program = machine.build("telemetry.hip")
    host = replace(machine, simulation=None)
    simulator = [SIMULATOR, "--root", tmp_path / "tree", "--"]
    host.run(*simulator, "true", how=How.UNTRACED)
    device = tmp_path / "tree/sys/class/drm/renderD128/device"
    (device / "mem_busy_percent").unlink()
    (device / "hwmon/hwmon0/temp2_input").unlink()
    assert gpus_with_gauges(gauges(host.run(*simulator, program))) == {
        "GPU 1": GPU_GAUGES - {"Memory busy", "Temperature (junction)"},
        "GPU 2": GPU_GAUGES,
    }


def test_without_the_source_only_the_load_is_left(machine):
    found = gauges(machine.run(machine.build("telemetry.hip"), settings={"sources": "-telemetry"}))
    names = {name for counters in found.values() for name in counters}
    assert not names & (GPU_GAUGES | PROCESS_GAUGES)
    assert found["CPU 0"]["Load"]


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
@pytest.mark.parametrize("by_program", [False, True], ids=["inherited", "set by the program"])
def test_a_hidden_gpu_has_no_gauges(machine, variable, by_program):
    machine = machine.simulated(gpus=3)
    program = machine.build("telemetry.hip")
    if by_program:
        run = machine.run(program, f"{variable}=2,0")
    else:
        run = machine.run(program, env={variable: "2,0"})
    found = gauges(run)
    assert gpus_with_gauges(found) == {"GPU 1": GPU_GAUGES, "GPU 3": GPU_GAUGES}
    assert (max(found["GPU 1"]["Busy"]), max(found["GPU 3"]["Busy"])) == (0, 100)
