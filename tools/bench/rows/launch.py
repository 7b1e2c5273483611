"""The rate of kernel launches, and the time added to one."""

from collections.abc import Iterator
from statistics import median

from tools.bench.contenders import hip
from tools.bench.figures import Figure, Rule
from tools.bench.per_call import added_ns
from tools.bench.running import Bench, Round

ORDER = 30


def measure(bench: Bench) -> Iterator[Figure]:
    untraced = hip("launch", gpus=1)
    # A launch is a call and a kernel.
    contenders = [untraced, hip("callbacks", "launch", gpus=1), untraced.traced(events_per_call=2)]

    timings = bench.take_turns(contenders, Round(bench.calls(10_000)), turns=30)
    plain, empty, traced = (median(one.calls_per_second for one in own) / 1e3 for own in timings)
    yield Figure("launch rate", traced, "k/s", "empty callbacks", empty, Rule.TIMES_AT_LEAST, 0.85)
    yield Figure("launch rate", traced, "k/s", "untraced", plain)
    _, empty, traced = (median(one.process_ns / one.calls for one in own) for own in timings)
    yield Figure("process CPU per launch", traced, "ns", "empty callbacks", empty)

    # Too few to fill the queue, so the thread never waits for the device.
    without, *others = bench.take_turns(contenders, Round(500), turns=150)
    empty, traced = (added_ns(own, without) for own in others)
    yield Figure("added per launch", traced, "ns", "empty callbacks", empty)
