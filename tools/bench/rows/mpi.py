"""Time added to the calls of a stand-in for MPI, whose own waiting would hide it."""

from collections.abc import Iterator

from tools.bench.contenders import BENCHES, stand_in
from tools.bench.figures import Figure
from tools.bench.idle import per_call
from tools.bench.per_call import WIDE_RATE, beside_floor
from tools.bench.running import Bench, Contender
from tools.compiler import compile_program

ORDER = 130


def _calling(call: str) -> Contender:
    libs = [compile_program(BENCHES / "mpi_stand_in.c", shared=True), stand_in()]
    program = compile_program(BENCHES / "mpi.cpp", flags=[f"-DCALL=k{call}"], libs=libs)
    return Contender("MPI", [program])


def measure(bench: Bench) -> Iterator[Figure]:
    for call in ("Send", "Recv", "Allreduce"):
        untraced, what = _calling(call), f"added per MPI_{call}"
        yield from beside_floor(
            bench, what, untraced, untraced.traced(), floors=1.5, rate=WIDE_RATE
        )
    untraced = _calling("Paused")
    paused = untraced.traced("paused", events_per_call=0)
    yield per_call(bench, "paused, per MPI_Win_sync", untraced, paused)
