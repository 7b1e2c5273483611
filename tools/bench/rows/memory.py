"""Memory added with 8 busy threads, and whether it stays flat."""

from collections.abc import Iterator

from tools.bench.contenders import hip
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Round

ORDER = 60


def measure(bench: Bench) -> Iterator[Figure]:
    calls = bench.calls(250_000, quick=100_000)
    first, longer = Round(calls, threads=8), Round(5 * calls, threads=8)
    with bench.start(hip("call")) as running:
        running.run(first)
        untraced = running.peak_mib()
    with bench.start(hip("call").traced()) as running:
        running.run(first)
        early = running.peak_mib()
        running.run(longer)
        late = running.peak_mib()
    yield Figure("peak, 8 threads", late, "MiB", "untraced", untraced, Rule.ADDS_UNDER, 32)
    yield Figure("peak, 8 threads", late, "MiB", "a sixth of the way", early, Rule.ADDS_UNDER, 1)
