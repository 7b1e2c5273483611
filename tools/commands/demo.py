"""Build the tracer and trace examples/pipeline.hip, on a simulated GPU if there is no real one."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import rocm
from tools.compiler import compile_program
from tools.project import COMMAND, ROOT, SIMULATOR, Word, build_release, say, step

EXAMPLE = ROOT / "examples" / "pipeline.hip"


def _own_gpus() -> tuple[rocm.Stack, list[str]] | str:
    """The machine's ROCm and kinds of GPU, or else why they cannot be used."""
    architectures = rocm.gpu_architectures()
    if not architectures:
        return "this machine has no AMD GPU"
    if not os.access("/dev/kfd", os.R_OK | os.W_OK):
        return "this user may not open /dev/kfd (is it in the group render?)"
    stack = rocm.installed_stack()
    return (stack, architectures) if stack else "no ROCm was found (set ROCM_PATH if there is one)"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("pipeline.pftrace"))
    output = parser.parse_args(arguments).output

    build_release()
    own = _own_gpus()
    with TemporaryDirectory() as topology:
        simulator: list[Word] = []
        if isinstance(own, str):
            stack: rocm.Stack = rocm.DEFAULT
            architectures = ["gfx90a"]
            simulator = [SIMULATOR, "--gpus", "2", "--arch", "gfx90a", "--root", topology, "--"]
            where = f"2 simulated GPUs, under the real ROCm {stack.name}: {own}"
        else:
            stack, architectures = own
            where = f"this machine's own {' and '.join(architectures)}, with ROCm in {stack.prefix}"
        program = compile_program(EXAMPLE, stack.toolchain(), architectures=architectures)
        say(f"tracing {EXAMPLE.relative_to(ROOT)} on {where}")
        step(*simulator, COMMAND, "run", "-o", output, "--", program, cwd=Path.cwd())
