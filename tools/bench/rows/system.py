"""Backend `system`, beside backend `file` and the SDK's macros writing to the same `traced`."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from tools.bench.contenders import bare_loop, hip, macros
from tools.bench.figures import Figure, Rule
from tools.bench.per_call import TURNS, paced_round, unstalled_added_ns
from tools.bench.running import Bench, Round
from tools.traced import private_traced

ORDER = 25
CONFIG = """
    buffers { size_kb: 32768 }
    data_sources { config { name: "rocsys" } }
    data_sources { config { name: "track_event" } }
"""


def measure(bench: Bench) -> Iterator[Figure]:
    round = Round(bench.calls(2_000_000))
    with private_traced() as traced:
        traced.start()
        traced.record(CONFIG)
        system = replace(hip("call"), env=traced.env).traced("system", backend="system")
        theirs = replace(macros(), command=[*macros().command, "system"], env=traced.env)
        contenders = [hip("call"), hip("call").traced(), system]
        without, to_file, to_service = bench.take_turns(contenders, paced_round(bench), TURNS)
        endings = bench.run_whole([hip("call"), system, bare_loop(), theirs], round, repeats=3)

    added, note = unstalled_added_ns(to_service, without)
    by_file, _ = unstalled_added_ns(to_file, without)
    # The two run the same code, so the limit is the noise between two processes.
    yield Figure("added per call", added, "ns", "file", by_file, Rule.TIMES_AT_MOST, 1.1, note)
    untraced, ours, bare, with_macros = (
        median(one.process_ns for one in own) / round.calls for own in endings
    )
    added, baseline = ours - untraced, with_macros - bare
    yield Figure("CPU per call", added, "ns", "SDK macros", baseline, Rule.TIMES_UNDER, 4)
