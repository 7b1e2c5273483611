"""The whole time of the Python module's events, beside an empty `with` and ROCTx by ctypes."""

import sys
from collections.abc import Iterator

from tools.bench.contenders import BENCHES, stand_in
from tools.bench.figures import Figure, Rule
from tools.bench.own_events import events_per_call
from tools.bench.per_call import TURNS, added_ns, paced_round
from tools.bench.running import Bench, Contender
from tools.distribution import wheel
from tools.distribution.binaries import Binaries
from tools.project import RELEASE

ORDER = 170


def measure(bench: Bench) -> Iterator[Figure]:
    env = {"PYTHONPATH": wheel.module(Binaries(RELEASE), bench.folder / "site")}

    def loop(name: str) -> Contender:
        return Contender(name, [sys.executable, BENCHES / "events.py", name, stand_in()], env=env)

    events = ("block", "push", "mark", "counter", "roctx")
    traced = [loop(event).traced(event, events_per_call(event)) for event in events]
    contenders = [loop("bare"), loop("empty"), loop("block"), *traced]
    bare, *others = bench.take_turns(contenders, paced_round(bench, rate=0), TURNS)
    empty, off, block, push, mark, counter, roctx = (added_ns(own, bare) for own in others)
    yield Figure("`with range`", block, "ns", "empty `with`", empty, Rule.TIMES_AT_MOST, 1.5)
    yield Figure("`with range`, no trace", off, "ns", "empty `with`", empty)
    yield Figure("push and pop", push, "ns", "ROCTx by ctypes", roctx, Rule.TIMES_UNDER, 2)
    yield Figure("mark", mark, "ns")
    yield Figure("counter", counter, "ns")
