"""Builds the programs of benches/."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tools import rocm
from tools.bench.running import Contender
from tools.compiler import compile_program, debian_toolchain
from tools.packages import Debian
from tools.project import RELEASE, ROOT, ToolError

BENCHES = ROOT / "benches"
LTTNG = Debian("lttng", ["lttng-tools", "liblttng-ust-dev", "libstdc++-14-dev"])
# As many as the arguments in benches/rounds.hpp range over.
GPUS = 8


def bare_loop() -> Contender:
    return Contender("bare loop", [compile_program(BENCHES / "floor.cpp")])


def floor() -> Contender:
    return Contender("floor", [*bare_loop().command, "record"])


def stand_in() -> Path:
    return compile_program(BENCHES / "stand_in.c", shared=True)


def roctx(*modes: str) -> Contender:
    return Contender("ROCTx", [compile_program(BENCHES / "roctx.cpp", libs=[stand_in()]), *modes])


@cache
def hip_program() -> Path:
    source, toolchain = BENCHES / "hip.hip", rocm.DEFAULT.toolchain()
    return compile_program(source, toolchain, architectures=["gfx90a"], libs=[stand_in()])


def hip(*modes: str, gpus: int = GPUS) -> Contender:
    return Contender(f"HIP {' '.join(modes)}", [hip_program(), *modes], gpus)


def _newest(files: Iterable[Path], what: str) -> Path:
    if newest := max(files, key=lambda file: file.stat().st_mtime, default=None):
        return newest
    raise ToolError(f"{what} is missing: run `cargo build --release`")


@cache
def macros() -> Contender:
    """Uses the SDK that the tracer was built with."""
    built = RELEASE / "build"
    archive = _newest(built.glob("perfetto-sdk-sys-*/out/libperfetto_c.a"), "the Perfetto SDK")
    header = _newest(built.glob("rocsys-perfetto-*/out/perfetto.h"), "perfetto.h")
    crates = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "registry" / "src"
    vendored = os.environ.get("PERFETTO_SYS_SOURCE_DIR")
    crate = vendored or _newest(crates.glob("*/perfetto-sdk-sys-*"), "the SDK's source")
    flags = ["-DNDEBUG", f"-isystem{header.parent}", f"-isystem{crate}/libperfetto_c"]
    program = compile_program(BENCHES / "macros.cpp", flags=[*flags, "-g0"], libs=[archive])
    return Contender("SDK macros", [program])


def lttng() -> Contender:
    source, toolchain = BENCHES / "lttng.cpp", debian_toolchain(LTTNG)
    program = compile_program(source, toolchain, flags=["-I."], libs=["lttng-ust"])
    return Contender("LTTng-UST", ["bash", BENCHES / "lttng.sh", LTTNG.path, program])
