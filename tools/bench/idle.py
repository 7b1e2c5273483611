"""The costs of a tracer that records nothing, for the rows that are off or paused."""

import resource
import subprocess
from statistics import median

from tools.bench.figures import Figure, Rule
from tools.bench.per_call import TURNS, added_ns, paced_round
from tools.bench.running import Bench, Contender, environment


def _children_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e3


def _lifetime_ms(bench: Bench, contender: Contender) -> float:
    """With no rounds to run, a program returns from `main` at once, and never opens a GPU.

    This is CPU time, because on a busy machine the wall time is a count of time slices.
    """
    env, quiet = environment(contender), subprocess.DEVNULL
    before = _children_cpu_ms()
    subprocess.run(
        contender.command, cwd=bench.folder, env=env, stdin=quiet, stderr=quiet, check=True
    )
    return _children_cpu_ms() - before


def start_up(bench: Bench, what: str, untraced: Contender, idle: Contender) -> Figure:
    bench.folder.mkdir(parents=True, exist_ok=True)
    pairs = [
        (_lifetime_ms(bench, untraced), _lifetime_ms(bench, idle))
        for _ in range(bench.repeats(3 * TURNS))
    ]
    baseline = median(without for without, _ in pairs)
    added = median(loaded - without for without, loaded in pairs)
    return Figure(what, baseline + added, "ms", "untraced", baseline, Rule.ADDS_UNDER, 1)


def per_call(bench: Bench, what: str, untraced: Contender, idle: Contender) -> Figure:
    without, loaded = bench.take_turns([untraced, idle], paced_round(bench, rate=0), 3 * TURNS)
    baseline = median(timing.ns_per_call for timing in without)
    value = baseline + added_ns(loaded, without)
    return Figure(what, value, "ns", "untraced", baseline, Rule.ADDS_UNDER, 3)
