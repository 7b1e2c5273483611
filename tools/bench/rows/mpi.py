"""Time added to the calls of a stand-in for MPI, whose own waiting would hide it."""

from collections.abc import Iterator

from tools.bench.contenders import BENCHES
from tools.bench.figures import Figure
from tools.bench.per_call import beside_floor
from tools.bench.running import Bench, Contender
from tools.compiler import compile_program

ORDER = 130


def measure(bench: Bench) -> Iterator[Figure]:
    library = compile_program(BENCHES / "mpi_stand_in.c", shared=True)
    for call in ("Send", "Recv", "Allreduce"):
        program = compile_program(BENCHES / "mpi.cpp", flags=[f"-DCALL=k{call}"], libs=[library])
        untraced = Contender(f"MPI_{call}", [program])
        what = f"added per MPI_{call}"
        yield from beside_floor(bench, what, untraced, untraced.traced(), floors=1.5)
