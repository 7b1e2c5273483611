"""Machines with rocprofiler-sdk, or with the stand-in for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from harness.machine import Machine
from harness.process import Process, Run
from tools import rocm, sdk_stand_in
from tools.project import Word

CODE_OBJECT_ONLY = [
    "--cuda-device-only",
    "--no-gpu-bundle-output",
    "-Wno-unused-command-line-argument",
]


@dataclass(frozen=True)
class SdkMachine(Machine):
    """Runs every program with these preloads, and on route rocprofiler unless told otherwise."""

    preloads: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, machine: Machine, *preloads: Path) -> "SdkMachine":
        inherited = {one.name: getattr(machine, one.name) for one in fields(Machine)}
        return cls(**inherited, preloads=list(preloads))

    def start(self, *command: Word | int, **options: Any) -> Process:
        env = dict(options.get("env") or {})
        env["LD_PRELOAD"] = " ".join(map(str, [env.get("LD_PRELOAD", ""), *self.preloads])).strip()
        settings = {"route": "rocprofiler", **(options.get("settings") or {})}
        options.update(env=env, settings=settings)
        return super().start(*command, **options)


def stand_in(machine: Machine, version: str = "1.0.0", **layout: str | None) -> SdkMachine:
    """A simulated machine with the stand-in. `layout` is for `sdk_stand_in.install`."""
    folder = Path(mkdtemp(prefix="rocm-", dir=machine.folder))
    register = sdk_stand_in.install(folder, version, **layout)
    machine = machine if machine.simulation else machine.simulated()
    return SdkMachine.of(machine.on(rocm.DEFAULT), register)


def route_of(run: Run) -> str:
    return str(run.trace.slices("trace_info", "Trace start")[-1].args["route"])


def code_object(machine: Machine) -> Path:
    return machine.simulated().on(rocm.DEFAULT).build("sdk/kernels.hip", flags=CODE_OBJECT_ONLY)


def play(
    machine: Machine,
    dispatches: str,
    version: str | None = "1.0.0",
    env: Mapping[str, str] | None = None,
    **settings: object,
) -> Run:
    """Runs each `KERNEL,GPU,OFFSET` under the stand-in. With no `version` there is no SDK."""
    machine = stand_in(machine, version) if version else stand_in(machine, sdk=None)
    toolchain = machine.stack.toolchain()
    program = machine.build("sdk/play.c", libs=["hsa-runtime64"], toolchain=toolchain)
    settings = {"route": "auto", **settings}
    return machine.run(
        program, code_object(machine), *dispatches.split(), settings=settings, env=env
    )
