"""Time added to a HIP call on the program's thread, at 5 million calls a second."""

from collections.abc import Iterator
from statistics import median

from tools.bench.contenders import bare_loop, floor, hip, lttng, macros
from tools.bench.figures import Figure, Rule
from tools.bench.per_call import TURNS, added_ns, paced_round, unstalled_added_ns
from tools.bench.running import Bench

ORDER = 10


def measure(bench: Bench) -> Iterator[Figure]:
    in_hip = [hip("callbacks", "call"), hip("floor"), hip("call"), hip("call").traced()]
    contenders = [*in_hip, bare_loop(), floor(), lttng(), macros()]
    timings = bench.take_turns(contenders, paced_round(bench), TURNS)
    callbacks, floor_in_hip, untraced, traced, bare, *baselines = timings
    least, by_lttng, by_macros = (added_ns(one, bare) for one in baselines)
    added, note = unstalled_added_ns(traced, untraced)

    what = "added per call"
    yield Figure(what, added, "ns", "floor", least, Rule.TIMES_AT_MOST, 1.5, note)
    yield Figure(what, added, "ns", "LTTng-UST", by_lttng, Rule.TIMES_UNDER, 5)
    yield Figure(what, added, "ns", "SDK macros", by_macros, Rule.TIMES_UNDER, 10)
    yield Figure("  of which HIP's callbacks", added_ns(callbacks, untraced), "ns")
    yield Figure("the floor around HIP's call", added_ns(floor_in_hip, untraced), "ns")
    yield Figure("HIP's call, untraced", median(one.ns_per_call for one in untraced), "ns")
