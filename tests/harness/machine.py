"""Builds test programs, and runs them with or without a GPU and the tracer."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from tempfile import mkdtemp

from harness.process import TIMEOUT, Process, Run
from tools import rocm
from tools.compiler import HOST, Toolchain, compile_program
from tools.project import COMMAND, LIBRARY, ROOT, SIMULATOR, Word

PROGRAMS = ROOT / "tests" / "programs"

# A developer's own settings would change what the tests see.
NOT_INHERITED = ("ROCSYS_PERFETTO", "LD_PRELOAD", "PYTHONPATH")
NOT_INHERITED_BY_SIMULATION = ("HIP_", "HSA_", "ROCR_", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")


class How(Enum):
    UNTRACED = "untraced"
    PRELOAD = "preload"
    """`ROCSYS_PERFETTO=1 LD_PRELOAD=librocsys_perfetto.so PROGRAM`"""
    RUN = "run"
    """`rocsys-perfetto run -- PROGRAM`"""


@dataclass(frozen=True)
class Simulation:
    cpus: int = 1
    gpus: int = 2
    arch: str = "gfx90a"
    kernel_ns: int = 5000

    def command(self, home: Path) -> list[Word]:
        return [
            _built(SIMULATOR),
            *("--cpus", str(self.cpus), "--gpus", str(self.gpus), "--arch", self.arch),
            *("--kernel-ns", str(self.kernel_ns), "--log", Process.log_file(home)),
            *("--root", home / "topology", "--"),
        ]


@dataclass(frozen=True)
class Machine:
    """A ROCm stack over a simulated driver or, with no `simulation`, over this machine as it is."""

    stack: rocm.Stack
    simulation: Simulation | None
    folder: Path
    cleanup: ExitStack

    def simulated(
        self, cpus: int = 1, gpus: int = 2, arch: str = "gfx90a", kernel_ns: int = 5000
    ) -> "Machine":
        """This shape of machine, which is simulated even under `--real-gpu`."""
        return replace(self, simulation=Simulation(cpus, gpus, arch, kernel_ns))

    def on(self, stack: rocm.Stack | str) -> "Machine":
        return replace(self, stack=rocm.STACKS[stack] if isinstance(stack, str) else stack)

    def build(
        self,
        source: Word,
        *,
        shared: bool = False,
        flags: Sequence[str] = (),
        libs: Sequence[Word] = (),
        toolchain: Toolchain | None = None,
    ) -> Path:
        """Builds a file of tests/programs: `.hip` for this machine, `.c` and `.cpp` for the host.

        C or C++ that uses ROCm's headers or libraries takes `toolchain=machine.stack.toolchain()`.
        """
        file = PROGRAMS / source
        architectures = []
        if file.suffix == ".hip":
            toolchain = toolchain or self.stack.toolchain()
            architectures = [self.simulation.arch] if self.simulation else rocm.gpu_architectures()
            architectures = architectures or [Simulation.arch]
        return compile_program(
            file,
            toolchain or HOST,
            architectures=architectures,
            shared=shared,
            flags=flags,
            libs=libs,
        )

    def start(
        self,
        *command: Word | int,
        how: How = How.PRELOAD,
        settings: Mapping[str, object] | None = None,
        options: Sequence[Word] = (),
        env: Mapping[str, Word] | None = None,
    ) -> Process:
        """Starts a program in an empty folder. It is killed when the test ends, if not before.

        `settings={"sources": "+hsa"}` sets ROCSYS_PERFETTO_SOURCES; `options` are flags of `run`.
        """
        assert how is How.RUN or not options, "only How.RUN takes options"
        dropped = NOT_INHERITED + (NOT_INHERITED_BY_SIMULATION if self.simulation else ())
        environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        environment |= {name: str(value) for name, value in (env or {}).items()}
        for name, value in (settings or {}).items():
            environment[f"ROCSYS_PERFETTO_{name.upper()}"] = str(value)

        home = Path(mkdtemp(prefix="run-", dir=self.folder))
        launchers = self.simulation.command(home) if self.simulation else []
        if how is How.PRELOAD:
            others = environment.get("LD_PRELOAD", "")
            environment["LD_PRELOAD"] = f"{_built(LIBRARY)} {others}".strip()
            # Switched on last, so that the simulator's launcher is no part of the trace.
            launchers += ["env", f"ROCSYS_PERFETTO={environment.pop('ROCSYS_PERFETTO', '1')}"]
        elif how is How.RUN:
            launchers += [_built(COMMAND), "run", *options, "--"]
        process = Process([*launchers, *map(str, command)], environment, home)
        self.cleanup.callback(process.kill)
        return process

    def run(
        self,
        *command: Word | int,
        how: How = How.PRELOAD,
        settings: Mapping[str, object] | None = None,
        options: Sequence[Word] = (),
        env: Mapping[str, Word] | None = None,
        status: int | None = 0,
        timeout: float = TIMEOUT,
    ) -> Run:
        """As `start`, but waits, and asserts the exit status unless `status` is None."""
        process = self.start(*command, how=how, settings=settings, options=options, env=env)
        run = process.wait(timeout)
        assert status in (None, run.status), f"status {run.status}, not {status}, from {run}"
        return run

    def tool(self, *arguments: Word | int, status: int | None = 0) -> Run:
        """Runs `rocsys-perfetto` itself, as in `machine.tool("report", run.traces[0])`."""
        return self.run(_built(COMMAND), *arguments, how=How.UNTRACED, status=status)


def _built(file: Path) -> Path:
    assert file.exists(), f"{file} is missing: run `cargo build --release`"
    return file
