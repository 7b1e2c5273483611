"""Plays dispatches through a stand-in for the SDK's counters, PC sampling and thread trace."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from harness.machine import Machine
from harness.process import Run

CODE_OBJECT_ONLY = [
    "--cuda-device-only",
    "--no-gpu-bundle-output",
    "-Wno-unused-command-line-argument",
]


def code_object(machine: Machine) -> Path:
    return machine.simulated().on("6.3").build("services/kernels.hip", flags=CODE_OBJECT_ONLY)


def stand_in(machine: Machine, version: str = "1.0.0") -> Path:
    major, minor, patch = map(int, version.split("."))
    flags = [f"-DVERSION={major * 10000 + minor * 100 + patch}"]
    built = machine.build("services/stand_in.c", shared=True, flags=flags)
    return Path(shutil.copy(built, machine.folder / "librocprofiler-sdk.so"))


def play(
    machine: Machine,
    dispatches: str,
    version: str | None = "1.0.0",
    env: Mapping[str, str] | None = None,
    **settings: object,
) -> Run:
    """Each of `dispatches` is `KERNEL,GPU,OFFSET`. With no `version` there is no SDK."""
    machine = machine.simulated().on("6.3")
    toolchain = machine.stack.toolchain()
    program = machine.build("services/play.c", libs=["hsa-runtime64"], toolchain=toolchain)
    if version:
        stand_in(machine, version)
    # The tracer looks for the SDK beside a loaded library of this name.
    register = machine.folder / "librocprofiler-register.so"
    shutil.copy(machine.build("nothing.c", shared=True), register)
    env = {"LD_PRELOAD": str(register), **(env or {})}
    return machine.run(
        program, code_object(machine), *dispatches.split(), settings=settings, env=env
    )
