"""Drives programs/roctx/obey.c, for tests of where events go."""

from typing import Any

from harness.machine import Machine
from harness.trace import Trace


class Obedient:
    def __init__(self, machine: Machine, **how: Any) -> None:
        roctx = machine.build("roctx/rocprofiler-sdk-roctx.c", shared=True)
        # So that every event that a trace counts is a marker.
        how["settings"] = {"sources": "roctx", **how["settings"]}
        self.process = machine.start(machine.build("roctx/obey.c", libs=[roctx]), **how)
        self._lines = 0
        # An exec of this gets as far as the kernel, and fails there.
        (self.process.folder / "no-program").touch(0o755)

    def send(self, *lines: str) -> "Obedient":
        self.process.write("".join(f"{line}\n" for line in lines))
        self._lines += len(lines)
        return self

    def do(self, *lines: str) -> "Obedient":
        """As `send`, and waits until they are carried out."""
        self.send(*lines)
        self.process.wait_for(f"line {self._lines} done")
        return self


def texts(trace: Trace) -> list[str]:
    """The markers, without those of `count`."""
    return trace.column(
        "select name from slice where category = 'marker_api' and name not glob '[0-9]*'"
        " order by ts"
    )


def counted(trace: Trace) -> range:
    """The ranges of `count`. They must be whole, on the main thread, and leave no gap."""
    found = trace.row("""
        select count(*) as n, min(cast(s.name as int)) as first, max(cast(s.name as int)) as last,
          min(dur) as shortest, min(is_main_thread) as main, min(process.name glob 'obey*') as named
        from slice s join thread_track t on t.id = s.track_id
        join thread using (utid) join process using (upid)
        where category = 'marker_api' and s.name glob '[0-9]*'
    """)
    assert found.n and found.shortest >= 0 and found.main and found.named, found
    assert found.n == found.last - found.first + 1, found
    return range(found.first, found.last + 1)


def ending(trace: Trace) -> dict[str, Any]:
    [end] = trace.slices("trace_info", "Trace end")
    return end.args
