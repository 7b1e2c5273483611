"""The most calls a second that the writer sustains."""

from collections.abc import Iterator
from statistics import median

from tools.bench.contenders import hip
from tools.bench.figures import Figure, Rule
from tools.bench.per_call import RATE
from tools.bench.running import Bench, Round

ORDER = 15


def measure(bench: Bench) -> Iterator[Figure]:
    contenders = [hip("call").traced(), hip("call").traced("uncompressed", compress="off")]
    # A ring holds under 2% of such a round, so the writer sets its pace.
    timings = bench.take_turns(contenders, Round(bench.calls(1_000_000)), turns=9)
    for suffix, own in zip(("", ", uncompressed"), timings, strict=True):
        # Other processes can only lower a rate.
        best = max(one.calls_per_second for one in own) / 1e6
        yield Figure(f"sustained{suffix}", best, "M/s", "asked", RATE / 1e6, Rule.TIMES_AT_LEAST, 1)
        writer = median((one.process_ns - one.cpu_ns) / one.calls for one in own)
        yield Figure("  other threads' CPU per call", writer, "ns")
