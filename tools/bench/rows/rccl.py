"""Time added to an all-reduce of a stand-in for RCCL, whose own microseconds would hide it."""

from collections.abc import Iterator

from tools.bench.contenders import BENCHES
from tools.bench.figures import Figure
from tools.bench.per_call import WIDE_RATE, beside_floor
from tools.bench.running import Bench, Contender
from tools.compiler import compile_program

ORDER = 120


def measure(bench: Bench) -> Iterator[Figure]:
    library = compile_program(BENCHES / "rccl_stand_in.c", shared=True)
    untraced = Contender("RCCL", [compile_program(BENCHES / "rccl.cpp", libs=[library])])
    return beside_floor(
        bench, "added per collective", untraced, untraced.traced(), floors=1.5, rate=WIDE_RATE
    )
