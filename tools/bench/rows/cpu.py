"""The whole process's CPU time per call, until the trace is on disk."""

from collections.abc import Iterator
from statistics import median

from tools.bench.contenders import bare_loop, hip, macros
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Round

ORDER = 20


def measure(bench: Bench) -> Iterator[Figure]:
    round = Round(bench.calls(2_000_000))
    tracers = [hip("call").traced(), hip("call").traced("uncompressed", compress="off")]
    endings = bench.run_whole([hip("call"), *tracers, bare_loop(), macros()], round, repeats=3)
    untraced, deflated, raw, bare, with_macros = (
        median(one.process_ns for one in own) / round.calls for own in endings
    )
    for what, traced, times in (("CPU per call", deflated, 4), ("uncompressed", raw, 8)):
        added, baseline = traced - untraced, with_macros - bare
        yield Figure(what, added, "ns", "SDK macros", baseline, Rule.TIMES_UNDER, times)
