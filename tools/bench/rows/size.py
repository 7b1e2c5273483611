"""Bytes per call, with up to 4 µs of jitter in the times."""

from collections.abc import Iterator

from tools.bench.contenders import hip, macros
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Round

ORDER = 40


def measure(bench: Bench) -> Iterator[Figure]:
    round = Round(bench.calls(300_000, quick=100_000), jitter_ns=4000)
    tracers = [hip("call").traced(), hip("call").traced("uncompressed", compress="off")]
    endings = bench.run_whole([*tracers, macros()], round, repeats=1)
    deflated, raw, baseline = (ending.trace_bytes / round.calls for [ending] in endings)
    yield Figure("bytes per call", deflated, "B", "SDK macros", baseline, Rule.TIMES_UNDER, 4)
    yield Figure("uncompressed", raw, "B", "SDK macros", baseline)
