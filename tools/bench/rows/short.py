"""The whole wall time of programs that do next to nothing, preloaded and under `run`."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from tools.bench.contenders import bare_loop, hip
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Contender, command_line, environment
from tools.project import COMMAND

ORDER = 80


def _wall_ms(bench: Bench, contender: Contender, calls: int) -> float:
    began = time.perf_counter()
    subprocess.run(
        command_line(contender, bench.folder),
        cwd=bench.folder,
        env=environment(contender),
        input=f"{calls} 0 0 1\n".encode(),
        capture_output=True,
        check=True,
    )
    return (time.perf_counter() - began) * 1e3


def measure(bench: Bench) -> Iterator[Figure]:
    bench.folder.mkdir(parents=True, exist_ok=True)
    for what, plain, calls in (("no ROCm", bare_loop(), 0), ("5 kernels", hip("launch"), 5)):
        ways = {
            "preloaded": plain.traced(),
            "under run": replace(plain, command=[COMMAND, "run", "--", *plain.command]),
        }
        turns = [
            [_wall_ms(bench, one, calls) for one in (plain, *ways.values())]
            for _ in range(bench.repeats(30))
        ]
        untraced, *others = map(median, zip(*turns, strict=True))
        for way, wall in zip(ways, others, strict=True):
            yield Figure(f"{what}, {way}", wall, "ms", "untraced", untraced, Rule.ADDS_UNDER, 50)
