"""What sampling at 1 kHz adds to the time of a CPU-bound thread, beside `perf record`."""

from collections.abc import Iterator
from statistics import median

from tools.bench.contenders import BENCHES
from tools.bench.figures import Figure, Rule
from tools.bench.running import ANY_EVENTS, Bench, Contender, Round
from tools.compiler import compile_program
from tools.packages import Debian

ORDER = 150
PERF = Debian("perf", ["linux-perf"])
RECORD = "record -q -N -B -e task-clock -F 1000 --call-graph dwarf -o /dev/null --"
TURNS = 30


def measure(bench: Bench) -> Iterator[Figure]:
    program = compile_program(BENCHES / "sampled.cpp")
    for depth in (10, 200):
        plain = Contender("untraced", [program, str(depth)])
        perf = Contender("perf", [PERF.program("perf"), *RECORD.split(), *plain.command])
        contenders = [plain, plain.traced(sources="sample", events_per_call=ANY_EVENTS), perf]
        without, *sampled = bench.take_turns(contenders, Round(bench.calls(100_000)), TURNS)
        ours, theirs = (
            100 * median(a.cpu_ns / b.cpu_ns for a, b in zip(timings, without, strict=True))
            for timings in sampled
        )
        what = f"time, {depth} calls deep"
        yield Figure(what, ours, "%", "untraced", 100, Rule.ADDS_UNDER, 2)
        yield Figure(what, ours, "%", "perf record --call-graph dwarf", theirs)
