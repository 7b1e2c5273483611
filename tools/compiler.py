"""Builds one-file programs in C, C++ and HIP, and keeps them by what went into them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.cache import cached
from tools.packages import Debian
from tools.project import Word, output_of

CLANG = Debian("clang", ["clang-19", "lld-19", "clang-tools-19"])


@dataclass(frozen=True)
class Toolchain:
    c: Sequence[Word] = ("cc",)
    cxx: Sequence[Word] = ("c++",)
    flags: Sequence[str] = ()
    hip_flags: Sequence[str] = ()
    link_flags: Sequence[str] = ()


HOST = Toolchain()


def debian_toolchain(
    root: Debian, flags: Sequence[str] = (), hip_flags: Sequence[str] = ()
) -> Toolchain:
    """Builds against the headers and libraries of `root`, which must hold `libstdc++-14-dev`."""
    clang = CLANG.program("clang-19")
    return Toolchain(
        c=[clang],
        cxx=[clang, "--driver-mode=g++"],
        flags=[f"--sysroot={root.path}", "-fuse-ld=lld", *flags],
        hip_flags=hip_flags,
        link_flags=root.link_flags(),
    )


def compile_program(
    source: Path,
    toolchain: Toolchain = HOST,
    *,
    architectures: Sequence[str] = (),
    shared: bool = False,
    flags: Sequence[str] = (),
    libs: Sequence[Word] = (),
) -> Path:
    """Returns the executable or shared library. `libs` holds names, as for `-l`, or paths."""
    command = [*(toolchain.c if source.suffix == ".c" else toolchain.cxx), *toolchain.flags]
    command += ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"]
    if source.suffix != ".c":
        command += ["-std=c++17"]
    if source.suffix == ".hip":
        command += [*toolchain.hip_flags, *(f"--offload-arch={name}" for name in architectures)]
        libs = [*libs, "amdhip64"]
    if shared:
        command += ["-shared", "-fPIC"]
    command += flags
    linking = [
        *toolchain.link_flags,
        *(f"-l{lib}" if isinstance(lib, str) else lib for lib in libs),
    ]
    name = f"lib{source.stem}.so" if shared else source.stem

    def compile_into(folder: Path) -> None:
        # Named from its own folder, so that every checkout shares the result.
        output_of(*command, source.name, "-o", folder / name, *linking, cwd=source.parent)

    inputs = [source, *sorted(source.parent.glob("*.h")), *sorted(source.parent.glob("*.hpp"))]
    inputs += [lib for lib in libs if isinstance(lib, Path)]
    for flag in flags:
        if flag.startswith("-I"):
            inputs += sorted((source.parent / flag[2:]).glob("*.h"))
    contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in inputs]
    return cached(f"programs/{name}", (command, linking, contents), compile_into) / name
