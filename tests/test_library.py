"""The preloaded library brings nothing into a process, and harms none."""

import re
from pathlib import Path

import pytest

from harness import PROGRAMS, How
from tools.distribution.portable import ALLOWED_NEEDS
from tools.project import LIBRARY, ROOT, output_of

EXPORTS = {"HSA_AMD_TOOL_PRIORITY", "OnLoad", "__gmon_start__"}
HEADER = (ROOT / "include" / "rocsys_perfetto.h").read_text()
EXPORTS |= set(re.findall(r"(rocsys_perfetto_\w+)\(", HEADER))

BOTH_WAYS = pytest.mark.parametrize("how", [How.PRELOAD, How.RUN])


def test_it_needs_only_glibc():
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "-d", LIBRARY)))
    assert "libc.so.6" in needed
    assert needed <= ALLOWED_NEEDS


def test_it_exports_only_its_entry_points():
    symbols = output_of("nm", "-D", "--defined-only", LIBRARY).splitlines()
    assert {line.split()[-1] for line in symbols} == EXPORTS


def test_the_command_carries_this_very_build(host):
    assert Path(host.tool("library").stdout.strip()).read_bytes() == LIBRARY.read_bytes()


def test_off_it_is_inert_even_with_bad_settings(machine, tmp_path):
    settings = {"recovery_dir": tmp_path / "recovery", "sources": "nonsense"}
    program = machine.build("kernels_then_wait.hip")
    process = machine.start(program, 1, env={"ROCSYS_PERFETTO": "0"}, settings=settings)
    process.wait_for("launched")
    threads = [name.read_text() for name in Path(f"/proc/{process.pid}/task").glob("*/comm")]
    run = process.wait()
    assert threads and not any(name.startswith("rocsys-") for name in threads)
    assert (run.status, run.stderr, run.traces) == (0, "", [])
    assert not settings["recovery_dir"].exists()


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "echo one | sed s/one/two/; ls /proc/self/fd"],
        ["sed", "-n", "/^Threads\\|^Sig[BIC]/p", "/proc/self/status"],
        # The kernel gives no user namespace to a process with a second thread.
        ["unshare", "--user", "true"],
    ],
    ids=lambda command: command[0],
)
def test_on_it_is_inert_until_rocm_is_used(host, command, tmp_path):
    settings = {"recovery_dir": tmp_path / "recovery"}
    plain = host.run(*command, how=How.UNTRACED, status=None)
    run = host.run(*command, settings=settings, status=plain.status)
    assert (run.stdout, run.stderr) == (plain.stdout, plain.stderr)
    assert not list(run.folder.iterdir())
    assert not settings["recovery_dir"].exists()


def test_bad_settings_leave_the_program_untraced(machine):
    run = machine.run(machine.build("kernels_then_wait.hip"), 1, settings={"sources": "kernal"})
    [line] = run.stderr.splitlines()
    assert "kernel" in line and "runs untraced" in line
    assert (run.stdout, run.traces) == ("launched\n", [])


@BOTH_WAYS
def test_with_no_gpu_one_line_says_so(host, how):
    program, env = host.build("kernels_then_wait.hip"), {"ROCR_VISIBLE_DEVICES": ""}
    plain = host.run(program, 1, how=How.UNTRACED, env=env, status=7)
    run = host.run(program, 1, how=how, env=env, status=7)
    [line] = [line for line in run.stderr.splitlines() if line not in plain.stderr]
    assert "GPU" in line
    assert (run.stdout, run.traces) == (plain.stdout, [])


@BOTH_WAYS
def test_with_an_unwritable_output_one_line_says_so(machine, how):
    program = machine.build("kernels_then_wait.hip")
    run = machine.run(program, 3, how=how, settings={"output": "/dev/null/trace"})
    [line] = run.stderr.splitlines()
    assert "cannot write /dev/null/trace.pftrace" in line
    assert (run.stdout, run.traces) == ("launched\n", [])


def test_the_systems_python_loads_condas_hip_and_is_traced(machine):
    machine = machine.simulated().on("6.3")
    hip = machine.stack.libraries / "libamdhip64.so"
    run = machine.run("/usr/bin/python3", PROGRAMS / "ctypes_hip.py", hip)
    calls = [call.name for call in run.trace.slices("hip_api", "hip*")]
    assert calls == ["hipMalloc", "hipMemset", "hipDeviceSynchronize"]
    assert [fill.args["bytes"] for fill in run.trace.slices("memory_copy", "Fill")] == [4096]
    assert run.traces[0].name.startswith("ctypes_hip-")
