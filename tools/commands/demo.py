"""Build the tracer and trace an example, on simulated GPUs if there are no real ones."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import rocm
from tools.compiler import compile_program
from tools.loopback import MPICH, MPICH_ENV, MPICH_OPTIONS, RCCL_ENV, SIMULATED_RCCL_ENV
from tools.project import COMMAND, ROOT, SIMULATOR, Word, build_release, say, step

SIMULATED_ARCH = "gfx90a"


def mpiexec() -> list[Word]:
    return [MPICH.path / "bin" / "mpiexec", *MPICH_OPTIONS]


def _mpi_flags() -> list[str]:
    lib = MPICH.path / "lib"
    return [f"-isystem{MPICH.path}/include", f"-L{lib}", f"-Wl,-rpath,{lib}"]


@dataclass(frozen=True)
class Example:
    name: str
    output: str
    gpus: int
    """How many are simulated."""
    stack: rocm.Stack = rocm.DEFAULT
    """What runs on the simulated ones."""
    libs: Sequence[str] = ()
    flags: Callable[[], list[str]] = list
    launcher: Callable[[], list[Word]] = list
    env: Mapping[str, str] = field(default_factory=dict)
    simulated_env: Mapping[str, str] = field(default_factory=dict)

    @property
    def source(self) -> Path:
        return ROOT / "examples" / f"{self.name}.hip"

    def build(self, architectures: Sequence[str] = (SIMULATED_ARCH,)) -> Path:
        toolchain = self.stack.toolchain()
        return compile_program(
            self.source, toolchain, architectures=architectures, flags=self.flags(), libs=self.libs
        )


PIPELINE = Example("pipeline", "pipeline.pftrace", gpus=2)
TRAINING = Example(
    "training",
    "training.pftrace",
    gpus=8,
    stack=rocm.TRIXIE,
    libs=["rccl", "roctx64"],
    env=RCCL_ENV,
    simulated_env=SIMULATED_RCCL_ENV,
)
MPI = Example(
    "mpi",
    # The ranks have one parent, so each run gets a folder.
    "mpi-%ppid%/rank-%rank%",
    gpus=4,
    libs=["mpi"],
    flags=_mpi_flags,
    launcher=lambda: [*mpiexec(), "-n", "4"],
    env=MPICH_ENV,
)
EXAMPLES = {example.name: example for example in (PIPELINE, TRAINING, MPI)}


def _own_gpus() -> tuple[rocm.Stack, list[str]] | str:
    """The machine's ROCm and kinds of GPU, or else why they cannot be used."""
    architectures = rocm.gpu_architectures()
    if not architectures:
        return "this machine has no AMD GPU"
    if not os.access("/dev/kfd", os.R_OK | os.W_OK):
        return "this user may not open /dev/kfd (is it in the group render?)"
    stack = rocm.installed_stack()
    return (stack, architectures) if stack else "no ROCm was found (set ROCM_PATH if there is one)"


def _simulator(gpus: int, root: str) -> list[Word]:
    shape = ["--cpus", "2", "--gpus", str(gpus), "--arch", SIMULATED_ARCH]
    # RCCL's kernels take the default time, which has to show beside the example's own.
    return [SIMULATOR, *shape, "--kernel-ns", "1500000", "--root", root, "--"]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("example", nargs="?", choices=EXAMPLES, default=PIPELINE.name)
    parser.add_argument("-o", "--output", metavar="PATH", help="as for `rocsys-perfetto run`")
    parser.add_argument("--no-build", action="store_true", help="use what is in target/release")
    options = parser.parse_args(arguments)
    example = EXAMPLES[options.example]

    if not options.no_build:
        build_release()
    own = _own_gpus()
    env = {**os.environ, **example.env}
    with TemporaryDirectory() as topology:
        if isinstance(own, str):
            program, simulator = example.build(), _simulator(example.gpus, topology)
            env |= example.simulated_env
            where = (
                f"{example.gpus} simulated GPUs, under the real ROCm {example.stack.name}: {own}"
            )
        else:
            stack, architectures = own
            program, simulator = replace(example, stack=stack).build(architectures), []
            where = f"this machine's own {' and '.join(architectures)}, with ROCm in {stack.prefix}"
        say(f"tracing {example.source.relative_to(ROOT)} on {where}")
        run: list[Word] = [COMMAND, "run", "-o", options.output or example.output, "--"]
        step(*simulator, *run, *example.launcher(), program, cwd=Path.cwd(), env=env)
