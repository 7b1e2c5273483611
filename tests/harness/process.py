"""A program that a test has started, and what it leaves behind."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from harness.trace import Trace
from tools.project import Word

# Only a hang should reach this, however busy the machine is.
TIMEOUT = 180.0


@dataclass(frozen=True)
class Work:
    """One kernel, copy or fill that the simulated driver ran. Times are CLOCK_BOOTTIME."""

    kind: str
    pid: int
    gpu: int
    node: int
    queue: int
    begin: int
    end: int
    name: str | None
    grid: list[int] | None
    workgroup: list[int] | None
    bytes: int | None


class Process:
    """A running program. Its `folder` starts empty; what the harness keeps lies beside it."""

    def __init__(self, command: Sequence[Word], env: Mapping[str, str], home: Path) -> None:
        self.command = shlex.join(map(str, command))
        self.folder = home / "cwd"
        self.folder.mkdir()
        self._home = home
        with (home / "stdout").open("wb") as stdout, (home / "stderr").open("wb") as stderr:
            self._child = subprocess.Popen(
                command,
                cwd=self.folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @staticmethod
    def log_file(home: Path) -> Path:
        return home / "driver.jsonl"

    @property
    def stdout(self) -> str:
        return (self._home / "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._home / "stderr").read_text(errors="replace")

    @property
    def traces(self) -> list[Path]:
        return sorted(self.folder.rglob("*.pftrace"))

    def write(self, text: str) -> None:
        """Writes to the program's standard input, which stays open until `wait`."""
        assert self._child.stdin
        self._child.stdin.write(text.encode())

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait_for(self, what: str | Callable[[], object], timeout: float = TIMEOUT) -> None:
        """Waits until the program has printed a text on either stream, or a condition holds."""
        deadline = time.monotonic() + timeout
        while True:
            ended = self._child.poll() is not None
            if what in self.stdout + self.stderr if isinstance(what, str) else what():
                return
            assert not ended, f"ended while {what!r} was awaited: {self}"
            assert time.monotonic() < deadline, f"no {what!r} after {timeout} s: {self}"
            time.sleep(0.02)

    def wait(self, timeout: float = TIMEOUT) -> "Run":
        try:
            self._child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"still running after {timeout} s: {self}") from None
        status, log = self._child.returncode, self.log_file(self._home)
        return Run(self.command, self.pid, status, self.stdout, self.stderr, self.folder, log)

    def kill(self) -> None:
        """Kills the program and all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()

    def __str__(self) -> str:
        return _describe(self.command, self.stdout, self.stderr)


@dataclass(frozen=True)
class Run:
    command: str
    pid: int
    status: int
    """The exit status, or minus the signal that ended the program."""
    stdout: str
    stderr: str
    folder: Path
    log_file: Path

    @property
    def traces(self) -> list[Path]:
        return sorted(self.folder.rglob("*.pftrace"))

    @cached_property
    def trace(self) -> Trace:
        """The only trace, loaded and checked."""
        assert len(self.traces) == 1, f"{len(self.traces)} traces, not one, from {self}"
        return Trace(self.traces[0])

    def log(self, kind: str | None = None) -> list[Work]:
        """What the simulated driver ran, in time order: all, or `kernel`, `copy` or `fill`."""
        assert self.log_file.exists(), "only `machine.simulated()` is sure to have a driver's log"
        lines = map(json.loads, self.log_file.read_text().splitlines())
        work = (Work(*(line.get(field.name) for field in fields(Work))) for line in lines)
        return sorted((one for one in work if kind in (None, one.kind)), key=lambda one: one.begin)

    def __str__(self) -> str:
        return _describe(self.command, self.stdout, self.stderr)


def _describe(command: str, stdout: str, stderr: str) -> str:
    return f"{command}\n--- stdout\n{stdout[-4000:]}\n--- stderr\n{stderr[-4000:]}"
