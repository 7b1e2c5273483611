"""The process's CPU time per call with the flight recorder, and with backend `inprocess`."""

from collections.abc import Iterator
from statistics import median

from tools.bench.contenders import bare_loop, hip, macros
from tools.bench.figures import Figure, Rule
from tools.bench.running import ANY_EVENTS, Bench, Round
from tools.project import ROOT

ORDER = 27
CONFIG = str(ROOT / "ui-configs" / "rocm.textproto")


def measure(bench: Bench) -> Iterator[Figure]:
    round, plain = Round(bench.calls(2_000_000)), hip("call")
    # A flight recorder's trace has fewer events than there were calls.
    tracers = {
        "flight recorder": plain.traced("flight", ANY_EVENTS, keep_last="5 MB"),
        "inprocess": plain.traced("inprocess", backend="inprocess", trace_config=CONFIG),
    }
    endings = bench.run_whole([bare_loop(), macros(), plain, *tracers.values()], round, repeats=3)
    bare, with_macros, untraced, *others = (
        median(one.process_ns for one in own) / round.calls for own in endings
    )
    for what, traced in zip(tracers, others, strict=True):
        added, baseline = traced - untraced, with_macros - bare
        yield Figure(what, added, "ns", "SDK macros", baseline, Rule.TIMES_UNDER, 4)
