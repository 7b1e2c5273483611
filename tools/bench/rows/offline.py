"""Time and memory of report, cut, convert and merge, beside the trace processor's for loading."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tools.bench.contenders import hip
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Round
from tools.project import COMMAND, ROOT, ToolError, Word

ORDER = 110

FORMATS = ("text", "csv", "json", "ctf", "parquet")
COMMANDS = {
    "report": ["report"],
    "cut": ["cut", "--from", "0", "-o", "out/part.pftrace"],
    **{f"convert {to}": ["convert", "--to", to, "-o", "out/converted"] for to in FORMATS},
    "merge": ["merge", "-o", "out/all.pftrace"],
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def cost(folder: Path, *command: Word) -> Cost:
    """Of a command and the children that it waited for."""
    started = time.monotonic()
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert child.stderr
    with child.stderr:
        said = child.stderr.read().decode(errors="replace")
    _, child.returncode, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - started
    shutil.rmtree(folder / "out", ignore_errors=True)
    if child.returncode:
        raise ToolError(f"{command} failed:\n{said}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def record(bench: Bench, name: str, calls: int) -> Path:
    own = replace(bench, folder=bench.folder / name, keep=True)
    own.run_whole([hip("call").traced()], Round(calls), repeats=1)
    return own.folder


def measure(bench: Bench) -> Iterator[Figure]:
    calls = bench.calls(5_000_000, quick=1_000_000)
    large, small = record(bench, "large", calls), record(bench, "small", calls // 10)
    loads = [
        cost(bench.folder, sys.executable, ROOT / "dev", "sql", piece, "select count(*) from slice")
        for piece in large.rglob("*.pftrace")
    ]
    seconds, mib = sum(one.seconds for one in loads), sum(one.peak_mib for one in loads)
    for name, arguments in COMMANDS.items():
        own, tenth = (cost(bench.folder, COMMAND, *arguments, trace) for trace in (large, small))
        rule = None if name == "merge" else Rule.TIMES_UNDER
        yield Figure(name, own.seconds, "s", "trace processor", seconds, rule, 10)
        yield Figure(f"{name}, memory", own.peak_mib, "MiB", "trace processor", mib, rule, 10)
        yield Figure(f"{name}, CPU", own.cpu_seconds, "s", "a tenth of it", tenth.cpu_seconds)
        yield Figure(f"{name}, growth", own.peak_mib, "MiB", "a tenth of it", tenth.peak_mib)
    if not bench.keep:
        shutil.rmtree(large)
        shutil.rmtree(small)
