"""Stand-ins for rocprofiler-register and rocprofiler-sdk, over a packaged HIP and ROCr."""

from pathlib import Path

from tools import rocm
from tools.compiler import compile_program
from tools.project import ROOT

SOURCES = ROOT / "tests" / "programs" / "sdk"


def install(folder: Path, sdk: str | None = "librocprofiler-sdk.so.1") -> Path:
    """Lays them out in `folder`, the SDK under the name `sdk`. Returns the library to preload."""
    folder.mkdir(parents=True, exist_ok=True)
    register = folder / "librocprofiler-register.so"
    register.symlink_to(compile_program(SOURCES / "rocprofiler-register.c", shared=True))
    if sdk:
        toolchain = rocm.DEFAULT.toolchain()
        built = compile_program(SOURCES / "rocprofiler-sdk.cpp", toolchain, shared=True)
        (folder / sdk).symlink_to(built)
    return register
