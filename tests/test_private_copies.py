"""Python loads a ROCm of its own, as PyTorch's wheels do, while another is on the search path."""

import sys
from pathlib import Path
from shutil import copy

import pytest

from harness.machine import PROGRAMS
from test_rccl import about
from tools import rocm
from tools.cache import cached
from tools.loopback import SIMULATED_RCCL_ENV
from tools.packages.debian import LOADER, PATCHELF
from tools.project import output_of

SONAMES = {
    "libamdhip64.so": "libamdhip64.so.5",
    "libhsa-runtime64.so": "libhsa-runtime64.so.1",
    "librccl.so": "librccl.so.1",
    "libroctx64.so": "libroctx64.so.4",
}


def wheel_folder():
    """Copies without versions in their names, which find each other through `$ORIGIN`."""
    source, patchelf = rocm.TRIXIE.libraries, PATCHELF.path / "bin" / "patchelf"

    def fill(folder):
        renames = [word for new, old in SONAMES.items() for word in ("--replace-needed", old, new)]
        for name in SONAMES:
            copy(source / name, folder)
            output_of(patchelf, *renames, folder / name)
            output_of(patchelf, "--force-rpath", "--set-rpath", f"$ORIGIN:{source}", folder / name)

    return cached("private-rocm", (source, SONAMES), fill)


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_private_copies_are_traced_from_the_first_call(machine, mode):
    wheel, script = wheel_folder(), PROGRAMS / "rccl/private_copies.py"
    # Debian's ROCm needs that release's C library.
    search = f"{rocm.STACKS['6.3'].libraries}:{rocm.TRIXIE.libraries}"
    python = [rocm.TRIXIE.root.path / LOADER, "--library-path", search, sys.executable]
    run = machine.simulated(cpus=2).run(*python, script, wheel, mode, env=SIMULATED_RCCL_ENV)
    stems = tuple(name.removesuffix(".so") for name in SONAMES)
    mapped = {path for path in run.stdout.split() if Path(path).name.startswith(stems)}
    assert mapped == {str(wheel / name) for name in SONAMES}

    trace = run.trace
    assert all(path in about(trace)["libraries"] for path in mapped)
    first = [(one.name, one.depth) for one in trace.slices("*_api")[:4]]
    assert first == [("import", 0), ("hipMalloc", 1), ("hipMalloc", 1), ("ncclCommInitAll", 0)]
    calls = [call.name for call in trace.slices("rccl_api")]
    assert calls == ["ncclCommInitAll", "ncclAllReduce", "ncclCommDestroy"]
    [served] = [one for one in trace.slices("memory_copy") if "collective" in one.args]
    assert (served.args["collective"], served.args["bytes"]) == ("ncclAllReduce", 4096)
