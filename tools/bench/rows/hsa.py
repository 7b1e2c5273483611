"""Time added to a call into the real ROCr."""

from collections.abc import Iterator

from tools import rocm
from tools.bench.contenders import BENCHES
from tools.bench.figures import Figure
from tools.bench.per_call import beside_floor
from tools.bench.running import Bench, Contender
from tools.compiler import compile_program

ORDER = 130


def measure(bench: Bench) -> Iterator[Figure]:
    program = compile_program(
        BENCHES / "hsa.cpp",
        rocm.DEFAULT.toolchain(),
        # The function is deprecated, but no other with four arguments is as cheap.
        flags=["-Wno-deprecated-declarations"],
        libs=["hsa-runtime64"],
    )
    untraced = Contender("HSA", [program], gpus=1)
    traced = untraced.traced(sources="+hsa")
    return beside_floor(bench, "added per call", untraced, traced, floors=1.5)
