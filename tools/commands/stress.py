"""Kill a busy program at random moments and check every trace, or make the long runs."""

import argparse
import os
import random
import struct
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import rocm
from tools.cache import cached
from tools.commands import pytest
from tools.compiler import compile_program
from tools.project import COMMAND, LIBRARY, ROOT, ToolError, build_release, output_of, say
from tools.trace_processor import TraceProcessor

THREADS = 6
# Starting the trace processor costs more than a round, so it gets many traces joined.
ROUNDS_PER_LOAD = 25
HANG_SECONDS = 120

# For each of the scenario's threads: its events, the distinct ones, and the highest count.
TALLY = """
    select pid, cast(s.name as int) as thread, count(*) as events,
      count(distinct s.name) as different,
      max(cast(substr(s.name, instr(s.name, ':') + 1, 20) as int)) as last
    from slice s join thread_track t on t.id = s.track_id
    join thread using (utid) join process using (upid)
    where category = 'marker_api' and s.name glob '[0-9]*:*'
      and extract_arg(s.arg_set_id, 'debug.continued') is null
    group by 1, 2
"""


def roctx_library() -> Path:
    return rocm.FORKY.libraries / "libroctx64.so"


def roctx_flags() -> list[str]:
    """Links a program for the machine's own C library to that library."""

    def link(folder: Path) -> None:
        (folder / "libroctx64.so.4").symlink_to(roctx_library())

    # The stack's own folder also holds a C library, which the machine's loader cannot use.
    return [f"-Wl,-rpath,{cached('roctx-alone', roctx_library(), link)}"]


def scenario_program() -> Path:
    source = ROOT / "tests" / "programs" / "scenario.c"
    return compile_program(source, flags=roctx_flags(), libs=[roctx_library()])


def tally(trace: TraceProcessor) -> dict[tuple[int, int], int]:
    """The events of each pid and scenario thread. None may be doubled, or missing before others."""
    rows = trace.query(TALLY)
    if wrong := [row for row in rows if not row.events == row.different == row.last + 1]:
        raise ToolError(f"{trace.path} has missing or doubled events: {wrong}")
    return {(row.pid, row.thread): row.events for row in rows}


def counts_in(file: Path) -> list[tuple[int, int]]:
    """For each thread, the events that the scenario has begun and has finished recording."""
    return list(struct.iter_unpack("QQ", file.read_bytes()))


def whole_packets(data: bytes) -> int:
    """The length of the whole packets that a trace starts with."""
    end = 0
    while True:
        length, at = 0, end + 1
        while at < len(data):
            length |= (data[at] & 0x7F) << 7 * (at - end - 1)
            at += 1
            if data[at - 1] < 0x80:
                break
        else:
            return end
        if at + length > len(data):
            return end
        end = at + length


@dataclass
class Round:
    pid: int
    counts: list[tuple[int, int]]
    as_left: list[bytes]
    recovered: list[bytes]


def _pieces(folder: Path) -> list[bytes]:
    files = sorted(folder.glob("*.pftrace"), key=lambda file: (len(file.name), file.name))
    return [file.read_bytes() for file in files if file.name != "t.pftrace"]


def _kill_once(program: Path, folder: Path, chance: random.Random) -> Round:
    first, counts = folder / "t.pftrace", folder / "counts"
    environment = {
        "LD_PRELOAD": str(LIBRARY),
        "ROCSYS_PERFETTO": "1",
        "ROCSYS_PERFETTO_OUTPUT": str(first),
        "ROCSYS_PERFETTO_PIECE_SIZE": chance.choice(["512 MB", "512 MB", "200 KB"]),
    }
    command = [str(program), "count-in", str(counts), "busy", str(THREADS), "wait"]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as process:
        try:
            deadline = time.monotonic() + HANG_SECONDS
            while not (first.exists() and first.stat().st_size):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ToolError("the program wrote no trace")
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.04))
        finally:
            process.kill()
    as_left = [first.read_bytes(), *_pieces(folder)]
    output_of(COMMAND, "recover", first)
    return Round(process.pid, counts_in(counts), as_left, [first.read_bytes(), *_pieces(folder)])


def _load(data: bytes) -> dict[tuple[int, int], int]:
    with TemporaryDirectory() as folder:
        file = Path(folder) / "joined.pftrace"
        file.write_bytes(data)
        trace = TraceProcessor(file)
        faults = "select name from stats where value and severity in ('error', 'data_loss')"
        if problems := trace.query(faults):
            raise ToolError(f"the trace processor finds fault: {problems}")
        return tally(trace)


def _check(rounds: list[Round]) -> int:
    as_left = [b"".join(one.as_left) for one in rounds]
    # A trace that was cut inside a packet would hide those joined after it.
    cut = [data for data in as_left if whole_packets(data) < len(data)]
    for data in [b"".join(data for data in as_left if data not in cut), *cut]:
        _load(data)
    if not all(piece for one in rounds for piece in one.recovered):
        raise ToolError("recovery left an empty piece")
    found = _load(b"".join(piece for one in rounds for piece in one.recovered))
    for one in rounds:
        for thread, (begun, done) in enumerate(one.counts):
            if not done <= (events := found.get((one.pid, thread), 0)) <= begun:
                raise ToolError(f"thread {thread} recorded {done} events, and {events} are there")
    return sum(found.values())


def kill_at_random(kills: int, seed: int) -> int:
    """Returns how many events were checked."""
    program, chance, events = scenario_program(), random.Random(seed), 0
    for done in range(0, kills, ROUNDS_PER_LOAD):
        rounds = []
        for _ in range(min(ROUNDS_PER_LOAD, kills - done)):
            with TemporaryDirectory() as folder:
                rounds.append(_kill_once(program, Path(folder), chance))
        events += _check(rounds)
        say(f"{done + len(rounds)} kills, {events} events: none is missing or doubled")
    return events


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev stress", description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--long", action="store_true", help="the runs of 20 and 100 million events")
    parser.add_argument("--no-build", action="store_true", help="use what is in target/release")
    options = parser.parse_args(arguments)
    if not options.no_build:
        build_release()
    if options.long:
        os.environ["FULL_SIZE"] = "1"
        pytest.main([str(ROOT / "tests" / "test_long_runs.py"), "-s", "-k", "million"])
    else:
        kill_at_random(options.kills, options.seed)
