"""Time added to a call on the program's thread, for the rows that measure one."""

from collections.abc import Iterator, Sequence
from statistics import median

from tools.bench.contenders import bare_loop, floor
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Contender, Round, Timing

RATE = 5_000_000
# The writer sustains fewer calls that have a dozen arguments.
WIDE_RATE = 2_000_000
TURNS = 60


def paced_round(bench: Bench, rate: int = RATE) -> Round:
    """It fills a thread's ring several times, so it holds the costs that few calls pay."""
    return Round(bench.calls(50_000), rate)


def added_ns(timings: Sequence[Timing], without: Sequence[Timing]) -> float:
    """The median difference within a turn, which cancels the machine's changes of speed."""
    pairs = zip(timings, without, strict=True)
    return median(one.ns_per_call - other.ns_per_call for one, other in pairs)


def unstalled_added_ns(traced: Sequence[Timing], untraced: Sequence[Timing]) -> tuple[float, str]:
    """As `added_ns`, over the turns in which the writer kept up, and a note that says how many."""
    turns = [turn for turn, timing in enumerate(traced) if not timing.waits]
    note = f"{len(turns)} of {len(traced)} rounds had no stall"
    if len(turns) < len(traced) / 4:
        return added_ns(traced, untraced), f"{note}, so all rounds count, stalls included"
    added = added_ns([traced[turn] for turn in turns], [untraced[turn] for turn in turns])
    return added, f"{note}, and they count"


def beside_floor(
    bench: Bench, what: str, untraced: Contender, traced: Contender, floors: float, rate: int = RATE
) -> Iterator[Figure]:
    """A source's whole row. It may add `floors` times what the floor does."""
    contenders = [bare_loop(), floor(), untraced, traced]
    bare, least, without, own = bench.take_turns(contenders, paced_round(bench, rate), TURNS)
    added, note = unstalled_added_ns(own, without)
    yield Figure(
        what, added, "ns", "floor", added_ns(least, bare), Rule.TIMES_AT_MOST, floors, note
    )
