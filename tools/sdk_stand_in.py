"""Stand-ins for rocprofiler-register and rocprofiler-sdk, over a packaged HIP and ROCr."""

from pathlib import Path

from tools import rocm
from tools.compiler import compile_program
from tools.project import ROOT

SOURCES = ROOT / "tests" / "programs" / "sdk"


def install(
    folder: Path, version: str = "1.0.0", sdk: str | None = "librocprofiler-sdk.so.1"
) -> Path:
    """Lays them out in `folder`, the SDK under the name `sdk`. Returns the library to preload."""
    folder.mkdir(parents=True, exist_ok=True)
    register = folder / "librocprofiler-register.so"
    register.symlink_to(compile_program(SOURCES / "rocprofiler-register.c", shared=True))
    if sdk:
        major, minor, patch = map(int, version.split("."))
        # Each version is a build of its own, because functions were renamed.
        flags = [f"-DVERSION={major * 10000 + minor * 100 + patch}", "-O0"]
        source, toolchain = SOURCES / "rocprofiler-sdk.cpp", rocm.DEFAULT.toolchain()
        built = compile_program(source, toolchain, shared=True, flags=flags)
        (folder / sdk).symlink_to(built)
    return register
