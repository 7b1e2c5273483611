"""The process's CPU time per call, and its memory, with 64 threads beside one."""

from collections.abc import Iterator

from tools.bench.contenders import hip
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Round

ORDER = 65


def _added(bench: Bench, threads: int) -> tuple[float, float]:
    """Nanoseconds for each call, and MiB."""
    round = Round(bench.calls(6_400_000, quick=1_600_000) // threads, threads=threads)
    costs = []
    for contender in (hip("call"), hip("call").traced()):
        with bench.start(contender) as running:
            process_ns = running.run(round).process_ns
            costs.append((process_ns / round.calls / threads, running.peak_mib()))
    (plain_ns, plain_mib), (traced_ns, traced_mib) = costs
    return traced_ns - plain_ns, traced_mib - plain_mib


def measure(bench: Bench) -> Iterator[Figure]:
    (one_ns, one_mib), (many_ns, many_mib) = _added(bench, 1), _added(bench, 64)
    yield Figure("CPU per call, 64 threads", many_ns, "ns", "one", one_ns, Rule.TIMES_AT_MOST, 1.5)
    yield Figure("memory added, 64 threads", many_mib, "MiB", "one", one_mib)
