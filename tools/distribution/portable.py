"""A release build that runs on old systems, and the check that it does."""

import os
import re
import shlex
from pathlib import Path

from tools.cache import cached
from tools.distribution.binaries import Binaries
from tools.packages import Conda
from tools.project import ROOT, ToolError, output_of, step

GLIBC = "2.28"
GCC = Conda("gcc", ["gxx_impl_linux-64=12.4.0", f"sysroot_linux-64={GLIBC}"])
TRIPLE = "x86_64-conda-linux-gnu"
TARGET = ROOT / "target" / "portable"

ALLOWED_NEEDS = {"libc.so.6", "libm.so.6", "libgcc_s.so.1", "ld-linux-x86-64.so.2"}
# Before glibc 2.34, these were not part of libc.
ALLOWED_NEEDS |= {"libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"}
# The systems that have this glibc came with GCC 8 or later.
NEWEST_VERSIONS = {"GLIBC": GLIBC, "GCC": "7.0.0"}


def sysroot() -> Path:
    """The old glibc's headers and libraries."""
    return GCC.path / TRIPLE / "sysroot"


def _write_compilers(folder: Path) -> None:
    """Conda's specs put its own folder into every search path, so GCC's built-in ones serve."""
    specs = folder / "specs"
    specs.write_text(output_of(GCC.path / "bin" / f"{TRIPLE}-gcc", "-dumpspecs"))
    # rustc links with its own lld, as in any other build, only through a driver named `cc`.
    for name in ("cc", "c++"):
        compiler = str(GCC.path / "bin" / f"{TRIPLE}-{name}")
        command = shlex.join([compiler, f"-specs={specs}", f"-Wl,--sysroot={sysroot()}"])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)


def compilers() -> Path:
    """A folder with a `cc` and a `c++` that build for the old glibc."""
    return cached("portable-compilers", GCC, _write_compilers)


def build() -> Binaries:
    # A developer's own flags, such as target-cpu=native, would tie the packages to one machine.
    dropped = ("RUSTFLAGS", "CFLAGS", "CXXFLAGS")
    environment = {name: value for name, value in os.environ.items() if not name.endswith(dropped)}
    environment |= {
        "CC": str(compilers() / "cc"),
        "CXX": str(compilers() / "c++"),
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER": str(compilers() / "cc"),
        "CARGO_ENCODED_RUSTFLAGS": "",
    }
    packages = ["--package=rocsys-cli", "--package=rocsys-preload", "--package=rocsys-python"]
    cargo = ["cargo", "build", "--release", "--locked", f"--target-dir={TARGET}"]
    step(*cargo, *packages, env=environment)
    binaries = Binaries(TARGET / "release")
    for binary in (binaries.command, binaries.library, binaries.extension):
        check(binary)
    return binaries


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def _is_old(version: str) -> bool:
    parts = re.fullmatch(r"(GLIBC|GCC)_([\d.]+)", version)
    return parts is not None and _numbers(parts[2]) <= _numbers(NEWEST_VERSIONS[parts[1]])


def check(binary: Path) -> None:
    """Fails if the file needs anything that an old system lacks."""
    english = {**os.environ, "LC_ALL": "C"}
    listing = output_of("readelf", "--wide", "--dynamic", "--version-info", binary, env=english)
    needs = sorted(set(re.findall(r"\(NEEDED\).*\[(.*)\]", listing)) - ALLOWED_NEEDS)
    needs += re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", listing)
    needs += [one for one in re.findall(r"Name: (\S+) +Flags", listing) if not _is_old(one)]
    if needs:
        raise ToolError(f"{binary} would not run on glibc {GLIBC}: it needs {', '.join(needs)}")
