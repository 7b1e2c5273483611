"""`doctor` says what the tracer would find."""

import re
import sys

from harness import How
from tools.project import COMMAND


def doctor(machine, *arguments, status=0, **env):
    """The report's lines under each title."""
    run = machine.run(COMMAND, "doctor", *arguments, how=How.UNTRACED, env=env, status=status)
    sections = (section.splitlines() for section in run.stdout.split("\n\n"))
    return {title: [" ".join(line.split()) for line in lines] for title, *lines in sections}


def test_agents_are_listed_with_all_their_numbers(machine):
    machine = machine.simulated(cpus=2, gpus=3)
    hiding = {"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "1"}
    report = doctor(machine, ROCM_PATH=machine.stack.prefix, **hiding)
    assert [line[:5] for line in report["Agents"]] == ["CPU 0", "CPU 1", "GPU 2", "GPU 3", "GPU 4"]
    assert re.findall(r"HSA (\w+), HIP (\w+), gfx90a", "".join(report["Agents"])) == [
        ("hidden", "hidden"),
        ("1", "0"),
        ("0", "hidden"),
    ]
    [gpu] = [line for line in report["Telemetry"] if line.startswith("GPU")]
    assert gpu.startswith("GPU 3 Busy") and "Power" in gpu
    assert any(line.startswith("Recovery folder /dev/shm") for line in report["Tracer"])
    assert report["Unavailable"] == ["none"]


def test_the_release_of_a_programs_hip_is_named(each_stack):
    report = doctor(each_stack, each_stack.build("kernels_then_wait.hip"))
    [hip] = [line for line in report["ROCm libraries"] if line.startswith("HIP")]
    assert str(each_stack.stack.prefix.parent) in hip and "layout known" in hip
    name = each_stack.stack.name.replace("installed", "")
    assert report["Route"][0].startswith(f"direct, into HIP {name}")


def test_a_python_packages_own_hip_is_found(machine, tmp_path):
    private = tmp_path / "packages" / "torch" / "lib"
    private.parent.mkdir(parents=True)
    private.symlink_to(machine.stack.libraries)
    report = doctor(machine, sys.executable, PYTHONPATH=tmp_path / "packages")
    assert report["ROCm libraries"][0].startswith(f"HIP {private}/libamdhip64.so")


def test_what_is_unavailable_comes_with_its_cause(host, tmp_path):
    unknown = tmp_path / "libamdhip64.so"
    unknown.write_bytes(host.build("hip_stand_in.c", shared=True).read_bytes())
    env = {"HIP_VISIBLE_DEVICES": "-1", "ROCSYS_PERFETTO_RECOVERY_DIR": "/dev/null/x"}
    report = doctor(host, tmp_path, status=1, **env)
    gpu, hip, recovery = report["Unavailable"]
    assert gpu.startswith("GPU work: ")
    assert "layout is not known" in hip
    assert recovery.startswith("Recovery in /dev/null/x: Not a directory")
    assert report["Route"] == ["none"]

    unknown.write_text("damaged")
    assert "cannot be loaded" in doctor(host, tmp_path, status=1)["ROCm libraries"][0]
    static = host.build("nothing.c", flags=["-static"])
    assert "linked statically" in doctor(host, static, status=1)["Unavailable"][0]
    assert "no such program" in host.tool("doctor", "absent", status=1).stderr
