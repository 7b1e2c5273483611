"""The simulated driver under the real ROCm libraries, with no tracer."""

import json
import os
import signal
import sys
from itertools import pairwise

import pytest

from harness import How
from tools.loopback import RCCL_ENV
from tools.project import SIMULATOR

DEVICE = "/sys/class/drm/renderD128/device"


def scenario(machine, *arguments, **options):
    return machine.run(machine.build("simulator.hip"), *arguments, how=How.UNTRACED, **options)


def launch(host, *arguments, **options):
    """Calls the launcher as a developer does, on a tree that lasts as long as the test."""
    root = host.folder / "tree"
    return host.run(SIMULATOR, "--root", root, *arguments, how=How.UNTRACED, **options)


def test_copies_and_fills_move_bytes(each_stack):
    run = scenario(each_stack.simulated(), "copies")
    blits = {(work.name, work.bytes) for work in run.log("kernel")}
    assert ("__amd_rocclr_copyBuffer", 70_001) in blits
    assert ("__amd_rocclr_fillBufferAligned", 1) in blits
    assert 5_000_003 in {copy.bytes for copy in run.log("copy")}


@pytest.mark.parametrize(
    ("arch", "product"),
    [
        ("gfx90a", "Instinct MI210"),
        ("gfx942", "Instinct MI300X"),
        ("gfx1030", "Radeon RX 6900 XT"),
    ],
)
def test_eight_gpus_on_two_cpu_nodes(machine, arch, product):
    machine = machine.simulated(cpus=2, gpus=8, arch=arch)
    devices = [line.split(";") for line in scenario(machine, "devices").stdout.splitlines()]
    assert [(name, target.split(":")[0], bus) for name, target, bus in devices] == [
        (f"Simulated AMD {product}", arch, f"c{gpu + 1}") for gpu in range(8)
    ]
    assert {(work.gpu, work.node) for work in scenario(machine, "copies").log()} == {(0, 2), (7, 9)}


def test_a_machine_without_gpus(machine):
    assert scenario(machine.simulated(gpus=0), "devices").stdout == ""


def test_rocminfo_lists_the_agents(machine):
    machine = machine.on("5.7").simulated(cpus=2, gpus=3)
    run = machine.run(machine.stack.root.program("rocminfo"), how=How.UNTRACED)
    types = [line.split()[-1] for line in run.stdout.splitlines() if "Device Type:" in line]
    assert types == ["CPU", "CPU", "GPU", "GPU", "GPU"]
    assert run.stdout.count("Simulated AMD Instinct MI210") == 3
    assert run.stderr == ""


def test_rccl_launches_on_each_rank(machine):
    machine = machine.on("5.7").simulated(cpus=2)
    program = machine.build("simulator_rccl.hip", libs=["rccl"])
    run = machine.run(program, how=How.UNTRACED, env=RCCL_ENV)
    assert sorted(work.gpu for work in run.log("kernel") if "ncclKernel" in work.name) == [0, 1]
    assert "rocsys-simgpu" not in run.stderr


def test_the_log_is_whole_when_the_process_is_killed(each_stack):
    run = scenario(each_stack.simulated(kernel_ns=7000), "kernels", status=-signal.SIGKILL)
    kernels = [work for work in run.log("kernel") if work.bytes is None]
    assert [(work.name, work.end - work.begin) for work in kernels] == [
        ("sim_ns", 20_000_000),
        *[("plain", 7000)] * 1000,
    ]
    assert all(first.end < second.begin for first, second in pairwise(kernels))
    assert float(run.stdout) >= 19.99

    last = json.loads(run.log_file.read_text().splitlines()[-1])
    assert last == last | {"pid": run.pid, "gpu": 1, "node": 2, "lds": 256, "scratch": 0}
    assert (last["grid"], last["workgroup"]) == ([16, 12, 8], [8, 4, 2])


def test_a_copy_is_logged_with_the_times_that_rocr_reports(each_stack):
    machine = each_stack.simulated(cpus=2)
    toolchain = machine.stack.toolchain()
    program = machine.build("simulator_stamps.c", libs=["hsa-runtime64"], toolchain=toolchain)
    run = machine.run(program, how=How.UNTRACED)
    [copy] = run.log("copy")
    assert (copy.gpu, copy.bytes, copy.end - copy.begin) == (1, 10_000_000, 404_000)
    reported = [int(word) for word in run.stdout.split()]
    assert reported == pytest.approx([copy.begin, copy.end], abs=1000, rel=0)


def test_forked_children_leave_the_parent_and_its_log_alone(machine):
    run = scenario(machine.simulated(), "fork")
    assert [work.pid for work in run.log() if work.name == "plain"] == [run.pid] * 4001


def test_sensors_follow_the_gpu_unless_edited_or_deleted(host):
    launch(host, "--", "true")
    hwmon = host.folder / f"tree{DEVICE}/hwmon/hwmon0"
    (hwmon / "temp1_input").unlink()
    (hwmon / "temp2_input").write_text("12345\n")
    sensors = ["temp1_input", "temp2_input", "temp3_input", "power1_average", "freq1_input"]
    files = ["gpu_busy_percent", *(f"hwmon/hwmon0/{name}" for name in sensors)]
    files += ["../../renderD129/device/gpu_busy_percent", "mem_info_vram_used"]
    files = [os.path.normpath(f"{DEVICE}/{file}") for file in files]

    run = launch(host, "--", host.simulated().build("simulator.hip"), "sensors", *files)
    *others, memory = run.stdout.splitlines()
    assert others == [
        "0 100",
        "missing missing",
        "12345 12345",
        "38000 68000",
        "42000000 242000000",
        "800000000 1700000000",
        "0 0",
    ]
    before, after = map(int, memory.split())
    assert 1 << 30 <= after - before < 2 << 30


def test_a_gpu_whose_render_node_was_deleted_is_not_found(host):
    launch(host, "--gpus", "3", "--", "true")
    (host.folder / "tree/dev/dri/renderD129").unlink()
    run = launch(host, "--", host.simulated().build("simulator.hip"), "devices")
    assert [line.split(";")[-1] for line in run.stdout.splitlines()] == ["c1", "c3"]


def test_programs_see_the_tree_at_the_real_paths(host):
    script = """if True:
        import ctypes, os
        realpath = ctypes.CDLL(None).realpath
        realpath.restype = ctypes.c_char_p
        print(realpath(b"/sys/class/kfd/kfd", None).decode(), os.path.islink("/sys/class/kfd/kfd"))
        print(*sorted(os.listdir("/dev/dri")), os.access("/dev/kfd", os.W_OK))
    """
    assert launch(host, "--", sys.executable, "-c", script).stdout.splitlines() == [
        "/sys/devices/virtual/kfd/kfd True",
        "renderD128 renderD129 True",
    ]


def test_the_launcher_becomes_the_program_and_keeps_the_preload(host):
    command = ["--", "sh", "-c", 'echo $$ "$LD_PRELOAD"; exit 3']
    run = launch(host, *command, env={"LD_PRELOAD": "libm.so.6"}, status=3)
    assert run.stdout == f"{run.pid} libm.so.6:{SIMULATOR.parent}/librocsys_simgpu.so\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--gpus", "9", "--", "true"], "9 is not in 0..=8"),
        (["--log", "absent/log", "--", "true"], "cannot write to absent/log"),
        (["--", "./absent"], "cannot run ./absent"),
    ],
)
def test_the_launcher_names_what_is_wrong(host, arguments, cause):
    run = launch(host, *arguments, status=None)
    assert run.status != 0
    assert cause in run.stderr
