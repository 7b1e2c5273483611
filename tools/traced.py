"""Debian's `traced` and `perfetto`, on sockets that nothing else uses."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from tools.packages import Debian
from tools.project import ToolError, Word

PERFETTO = Debian("perfetto", ["perfetto"], suite="forky")
TIMEOUT = 120


@dataclass(frozen=True)
class Recording:
    path: Path
    client: subprocess.Popen[bytes]

    def stop(self) -> Path:
        self.client.terminate()
        if self.client.wait(TIMEOUT) != 0:
            raise ToolError(f"perfetto failed: {(self.path.parent / 'log').read_text()}")
        return self.path


class Traced:
    """The sockets. No service answers on them until `start`."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup
        self.env = {
            "PERFETTO_PRODUCER_SOCK_NAME": str(folder / "producer"),
            "PERFETTO_CONSUMER_SOCK_NAME": str(folder / "consumer"),
        }

    def start(self) -> subprocess.Popen[bytes]:
        service = self._spawn([PERFETTO.path / "usr/sbin/traced"], self._folder)
        self.await_source("DATA SOURCES")
        return service

    def start_probes(self) -> None:
        """The system's own data sources, such as `linux.sys_stats`."""
        self._spawn([PERFETTO.path / "usr/sbin/traced_probes"], self._folder)
        self.await_source("linux.sys_stats")

    def await_source(self, name: str) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not any(line.startswith(name) for line in self.perfetto("--query").splitlines()):
            if time.monotonic() > deadline:
                raise ToolError(f"traced has no {name}: {(self._folder / 'log').read_text()}")
            time.sleep(0.05)

    def perfetto(self, *arguments: Word) -> str:
        command = [PERFETTO.program("perfetto"), *arguments]
        env = os.environ | self.env
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=TIMEOUT, check=False
        ).stdout

    def record(self, config: str) -> Recording:
        """Returns once the data sources have started."""
        folder = Path(mkdtemp(dir=self._folder))
        (folder / "config").write_text(config)
        trace = folder / "trace.pftrace"
        reading, writing = os.pipe()
        command: list[Word] = [PERFETTO.program("perfetto"), "--txt", "-c", folder / "config"]
        client = self._spawn([*command, "-o", trace, "--notify-fd", str(writing)], folder, writing)
        os.close(writing)
        with open(reading, "rb") as answer:
            if answer.read(1) != b"\0":
                raise ToolError(f"perfetto did not start: {(folder / 'log').read_text()}")
        return Recording(trace, client)

    def _spawn(self, command: list[Word], folder: Path, *fds: int) -> subprocess.Popen[bytes]:
        with (folder / "log").open("ab") as log:
            child = subprocess.Popen(
                command, env=os.environ | self.env, stdout=log, stderr=log, pass_fds=fds
            )
        self._cleanup.callback(child.wait)
        self._cleanup.callback(child.send_signal, signal.SIGKILL)
        return child


@contextmanager
def private_traced() -> Iterator[Traced]:
    # A socket's path is at most 107 bytes long, so the folder is near the root.
    with TemporaryDirectory(prefix="traced-", dir="/tmp") as folder, ExitStack() as cleanup:
        yield Traced(Path(folder), cleanup)
