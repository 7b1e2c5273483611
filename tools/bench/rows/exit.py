"""The time from the end of `main` until the process is gone."""

from collections.abc import Iterator, Sequence
from statistics import median

from tools.bench.contenders import hip
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Ending, Round

ORDER = 50


def _exit_ms(endings: Sequence[Ending]) -> float:
    return median(ending.exit_ns for ending in endings) / 1e6


def _figure(what: str, traced: Sequence[Ending], untraced: Sequence[Ending]) -> Figure:
    what = f"exit after {what}"
    return Figure(what, _exit_ms(traced), "ms", "untraced", _exit_ms(untraced), Rule.ADDS_UNDER, 50)


def measure(bench: Bench) -> Iterator[Figure]:
    calls, launches = hip("call"), hip("launch", gpus=1)
    pair = [launches.traced(events_per_call=2), launches]
    yield _figure("1000 launches", *bench.run_whole(pair, Round(1000), repeats=3))

    traced, untraced = bench.run_whole([calls.traced(), calls], Round(1000), repeats=5)
    yield _figure("1000 calls", traced, untraced)

    # Unpaced, so that `main` ends with the ring full.
    many = Round(bench.calls(100_000_000, quick=5_000_000))
    [traced] = bench.run_whole([calls.traced()], many, repeats=1)
    yield _figure(f"{traced[0].events / 1e6:.0f} M events", traced, untraced)
