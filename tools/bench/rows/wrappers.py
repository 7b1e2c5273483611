"""Time added to a call by the wrappers of threads, locks, NUMA and VA-API, on and off."""

from collections.abc import Iterator
from dataclasses import replace

from tools.bench.contenders import BENCHES
from tools.bench.figures import Figure
from tools.bench.idle import per_call
from tools.bench.per_call import beside_floor
from tools.bench.running import Bench, Contender
from tools.compiler import compile_program

ORDER = 140


def measure(bench: Bench) -> Iterator[Figure]:
    library = compile_program(BENCHES / "wrappers_stand_in.c", shared=True)
    program = compile_program(BENCHES / "wrappers.cpp", libs=[library])
    for source in ("pthread", "lock", "numa", "vaapi"):
        untraced = Contender(source, [program, source])
        traced = untraced.traced(sources=source, uncontended_locks="on")
        yield from beside_floor(bench, f"added per {source} call", untraced, traced, floors=1.5)
    locks = Contender("lock", [program, "lock"])
    yield per_call(bench, "per lock call, source off", locks, locks.traced("off", 0))
    waits = locks.traced("waits only", 0, sources="lock")
    yield replace(per_call(bench, "per uncontended lock call", locks, waits), rule=None)
