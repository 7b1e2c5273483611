"""Runs the programs of benches/, round by round. benches/rounds.hpp is the other end."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, cast

from tools.project import LIBRARY, SIMULATOR, ToolError, Word, say

# A developer's own settings would change what is measured.
NOT_INHERITED = ("ROCSYS_", "LD_", "HIP_", "HSA_", "ROCR_", "CUDA_VISIBLE_DEVICES", "LTTNG_")
# Where a process happens to lie in memory moves its time by a few ns, so turns are spread over
# this many sets of processes.
GENERATIONS = 3
# As `events_per_call`, for a trace whose events do not follow the calls.
ANY_EVENTS = -1
WRITTEN = re.compile(r"^rocsys-perfetto: wrote .* \((\d+) events\)$", re.MULTILINE)


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[Word]
    gpus: int = 0
    """How many simulated GPUs it runs on."""
    env: Mapping[str, Word] = field(default_factory=dict)
    events_per_call: int = 0
    """The tracer must report at least this many, and none lost. With 0, it must report none."""

    def preloaded(self, name: str) -> "Contender":
        """The same program with the library loaded, but off."""
        return replace(self, name=name, env={**self.env, "LD_PRELOAD": LIBRARY})

    def traced(
        self, name: str = "tracer", events_per_call: int = 1, **settings: str
    ) -> "Contender":
        env = {**self.preloaded(name).env, "ROCSYS_PERFETTO": "1"}
        env |= {f"ROCSYS_PERFETTO_{key.upper()}": value for key, value in settings.items()}
        return replace(self, name=name, env=env, events_per_call=events_per_call)


@dataclass(frozen=True)
class Round:
    calls: int
    """For each thread."""
    rate: int = 0
    jitter_ns: int = 0
    threads: int = 1


@dataclass(frozen=True)
class Timing:
    """What a round took. `cpu_ns` and `waits` are the first thread's."""

    calls: int
    cpu_ns: int
    waits: int
    wall_ns: int
    process_ns: int
    process_before_ns: int
    ended_ns: int

    @property
    def ns_per_call(self) -> float:
        return self.cpu_ns / self.calls

    @property
    def calls_per_second(self) -> float:
        return self.calls * 1e9 / self.wall_ns


@dataclass(frozen=True)
class Ending:
    """A last round, and what came after it."""

    timing: Timing
    process_ns: float
    """The CPU time of all threads, from the round's start until the process was gone."""
    exit_ns: int
    trace_bytes: int
    events: int


def environment(contender: Contender) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    return inherited | {name: str(value) for name, value in contender.env.items()}


def command_line(contender: Contender, folder: Path) -> list[Word]:
    machine = ["--gpus", str(contender.gpus), "--kernel-ns", "0"]
    simulator: list[Word] = [SIMULATOR, *machine, "--root", folder / "topology", "--"]
    return [*(simulator if contender.gpus else []), *contender.command]


class Running:
    """A contender's process. `rerun.sh` in its folder repeats all that it was asked to do."""

    def __init__(self, contender: Contender, folder: Path) -> None:
        self.contender, self.folder = contender, folder
        self._calls = 0
        command = command_line(contender, folder)
        settings = [f"{name}={value}" for name, value in contender.env.items()]
        words = shlex.join(map(str, ["env", *settings, *command]))
        (folder / "rerun.sh").write_text(f'cd "$(dirname "$0")" && exec {words} < rounds\n')
        self._rounds = (folder / "rounds").open("w")
        with (folder / "stderr").open("w") as stderr:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env=environment(contender),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=1,
                text=True,
            )
        self._requests = cast(IO[str], self._child.stdin)
        self._replies = cast(IO[str], self._child.stdout)

    def run(self, round: Round) -> Timing:
        self._ask(round)
        return self._answer(round)

    def finish(self, round: Round) -> Ending:
        """Runs a round at whose end `main` returns."""
        self._ask(round)
        self._hang_up()
        timing = self._answer(round)
        _, status, usage = os.wait4(self._child.pid, 0)
        exit_ns = time.monotonic_ns() - timing.ended_ns
        self._child.returncode = os.waitstatus_to_exitcode(status)
        process_ns = (usage.ru_utime + usage.ru_stime) * 1e9 - timing.process_before_ns
        trace_bytes = sum(file.stat().st_size for file in self.folder.glob("*.pftrace"))
        return Ending(timing, process_ns, exit_ns, trace_bytes, self.checked_events())

    def peak_mib(self) -> float:
        """The most resident memory so far, shared memory included."""
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def end(self) -> None:
        self._hang_up()
        self._child.wait()
        self._replies.close()

    def checked_events(self) -> int:
        """What the tracer wrote. It is an error if the program failed or events are missing."""
        if self._child.returncode != 0:
            raise self._error(f"ended with status {self._child.returncode}")
        events = sum(map(int, WRITTEN.findall(self._stderr())))
        if events < (expected := self._calls * self.contender.events_per_call):
            raise self._error(f"did not write a whole trace of {expected} events")
        if events and not self.contender.events_per_call:
            raise self._error(f"wrote {events} events, but was to record nothing")
        return events

    def _ask(self, round: Round) -> None:
        self._calls += round.calls * round.threads
        line = f"{round.calls} {round.rate} {round.jitter_ns} {round.threads}\n"
        self._rounds.write(line)
        # The missing answer tells of a program that has ended.
        with suppress(BrokenPipeError):
            self._requests.write(line)

    def _answer(self, round: Round) -> Timing:
        if line := self._replies.readline():
            return Timing(round.calls, **json.loads(line))
        raise self._error(f"ended early, with status {self._child.wait()}")

    def _hang_up(self) -> None:
        self._rounds.close()
        with suppress(BrokenPipeError):
            self._requests.close()

    def _stderr(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")

    def _error(self, what: str) -> ToolError:
        return ToolError(f"{self.contender.name} {what}:\n{self._stderr()}")


class Size(Enum):
    FULL = "full"
    QUICK = "quick"
    TINY = "tiny"
    """Proves that a row works. Its figures mean nothing."""


@dataclass(frozen=True)
class Bench:
    """What a row is given: a folder of its own, and how long it may take."""

    folder: Path
    size: Size = Size.FULL
    keep: bool = False

    def repeats(self, full: int) -> int:
        return {Size.FULL: full, Size.QUICK: max(1, full // 3), Size.TINY: 1}[self.size]

    def calls(self, full: int, quick: int | None = None) -> int:
        return {Size.FULL: full, Size.QUICK: quick or full, Size.TINY: min(full, 2000)}[self.size]

    @contextmanager
    def start(self, contender: Contender) -> Iterator[Running]:
        """A process that has made its first calls. It must have lost nothing when it ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"\W+", "-", contender.name)
        running = Running(contender, Path(mkdtemp(prefix=f"{name}-", dir=self.folder)))
        try:
            running.run(Round(100))
            yield running
        finally:
            running.end()
        running.checked_events()
        if not self.keep:
            shutil.rmtree(running.folder)
        elif "LD_PRELOAD" in contender.env:
            say(f"to repeat: sh {running.folder}/rerun.sh")

    def take_turns(
        self, contenders: Sequence[Contender], round: Round, turns: int
    ) -> list[list[Timing]]:
        """Each contender's timings. All are alive at once, and run one round in each turn."""
        timings: list[list[Timing]] = [[] for _ in contenders]
        for _ in range(self.repeats(GENERATIONS)):
            with ExitStack() as stack:
                processes = [stack.enter_context(self.start(one)) for one in contenders]
                players = list(zip(processes, timings, strict=True))
                # This touches the buffers' pages.
                for process in processes:
                    process.run(round)
                for _ in range(1 if self.size is Size.TINY else turns // GENERATIONS):
                    for process, own in players:
                        own.append(process.run(round))
                    # What one leaves running in the background must not always hit the same other.
                    players.reverse()
        return timings

    def run_whole(
        self, contenders: Sequence[Contender], round: Round, repeats: int
    ) -> list[list[Ending]]:
        """Each contender's endings. One process runs at a time, for one round, to its exit."""
        endings: list[list[Ending]] = [[] for _ in contenders]
        for _ in range(self.repeats(repeats)):
            for own, contender in zip(endings, contenders, strict=True):
                with self.start(contender) as running:
                    own.append(running.finish(round))
        return endings
