"""Runs programs/scenario.c, with a recovery folder of the test's own."""

import re
import shlex

from harness import Trace
from tools.commands.stress import scenario_program, tally


def recovery_dir(machine):
    return machine.folder / "recovery"


def left_for_recovery(machine):
    return sorted(recovery_dir(machine).glob("*"))


def own_recovery(machine, **settings):
    return {"recovery_dir": recovery_dir(machine), **settings}


def start(machine, steps, settings=None, **options):
    settings = own_recovery(machine, **(settings or {}))
    return machine.start(scenario_program(), *shlex.split(steps), settings=settings, **options)


def play(machine, steps, status=0, **options):
    run = start(machine, steps, **options).wait()
    assert run.status == status, run
    return run


def has_begun(process, traces=1):
    return sum(file.stat().st_size > 0 for file in process.traces) >= traces


def recover(machine, *traces, status=0):
    return machine.tool("recover", "--recovery-dir", recovery_dir(machine), *traces, status=status)


def events(trace):
    """How many numbered events there are. None may be doubled, or missing before another."""
    return sum(tally(trace).values())


def ending(trace):
    [end] = trace.slices("trace_info", "Trace end")
    return end.args


def told_totals(run):
    """The events written and lost, as stderr has them."""
    [totals] = re.findall(r"(\d+) events written, (\d+) lost", run.stderr)
    return tuple(map(int, totals))


def joined(machine, files):
    """One load for many traces."""
    path = machine.folder / "joined.trace"
    path.write_bytes(b"".join(file.read_bytes() for file in files))
    return Trace(path)


def by_pid(trace, category):
    """The names of a category's slices on each process's threads."""
    found = {}
    for pid, name in trace.query(f"""
        select pid, s.name from slice s join thread_track t on t.id = s.track_id
        join thread using (utid) join process using (upid)
        where category = '{category}' order by ts
    """):
        found.setdefault(pid, []).append(name)
    return found
