"""What the tracer costs after `roctxProfilerPause`: at start, and per call."""

from collections.abc import Iterator
from dataclasses import replace

from tools.bench.contenders import hip, roctx
from tools.bench.figures import Figure
from tools.bench.idle import per_call, start_up
from tools.bench.running import Bench, Contender

ORDER = 75


def _pair(program: Contender) -> tuple[Contender, Contender]:
    return program, program.traced("paused", events_per_call=0)


def measure(bench: Bench) -> Iterator[Figure]:
    calls, ranges = _pair(hip("paused", "call")), _pair(roctx("paused"))
    yield start_up(bench, "start, plain program", *ranges)
    yield start_up(bench, "start, linked to HIP", *calls)
    yield per_call(bench, "per HIP call", *calls)
    pair = per_call(bench, "per ROCTx push and pop", *ranges)
    yield replace(pair, limit=2 * pair.limit)
