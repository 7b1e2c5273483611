"""fork, exec and exit: what they draw, and the traces on both sides of them."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from harness import PROGRAMS, How
from scenario import (
    by_pid,
    ending,
    events,
    has_begun,
    joined,
    left_for_recovery,
    own_recovery,
    play,
    recover,
    start,
)
from tools.commands.stress import roctx_library, scenario_program
from tools.project import LIBRARY

NUMBERS = " ".join(map(str, range(1, 17)))
EXECS = ["execv", "execve", "execvp", "execvpe", "execl", "execle", "execlp", "fexecve", "execveat"]


def children(run):
    """The pid and status of each child that the scenario waited for."""
    lines = [line.split() for line in run.stdout.splitlines() if line.startswith("child")]
    return [(int(words[1]), int(words[3])) for words in lines]


def test_a_forked_child_has_a_trace_of_its_own(host):
    run = play(host, "push outer mark before fork mark child pop parent mark after pop")
    [(child, _)] = children(run)
    trace = joined(host, run.traces)
    assert by_pid(trace, "marker_api") == {run.pid: ["outer", "before", "after"], child: ["child"]}
    assert by_pid(trace, "process") == {run.pid: ["fork", "exit"], child: ["_exit"]}
    [fork] = trace.slices("process", "fork")
    assert fork.args["child_pid"] == fork.args["result"] == child
    assert [one.args["end"] for one in trace.slices(name="Trace end")] == ["clean"] * 2
    assert not left_for_recovery(host)


def test_children_forked_among_busy_threads_never_hang(host):
    run = play(host, "busy 8 " + "fork mark child parent " * 30)
    assert [status for _, status in children(run)] == [0] * 30
    names = by_pid(joined(host, run.traces), "marker_api")
    assert [names[pid] for pid, _ in children(run)] == [["child"]] * 30


def test_children_that_record_nothing_leave_nothing(host):
    run = play(host, "events 2 spawn vfork /bin/sh vfork /missing fork parent events 2")
    (spawned, _), *_ = children(run)
    assert [status for _, status in children(run)] == [3, 3, 4, 0]
    spawn, fork, end = run.trace.slices("process")
    assert (spawn.name, fork.name, end.name) == ("posix_spawnp", "fork", "exit")
    assert (spawn.args["path"], spawn.args["child_pid"]) == ("sh", spawned)
    assert (events(run.trace), ending(run.trace)["end"]) == (4, "clean")


def test_an_idle_shell_leaves_no_file(host):
    run = host.run("bash", "-c", "(true); echo a | cat; exec true", settings=own_recovery(host))
    assert (run.stdout, run.stderr, run.traces, left_for_recovery(host)) == ("a\n", "", [], [])


def test_each_exec_completes_the_trace_and_passes_its_arguments(host):
    paths = ["sh" if "p" in how else "/bin/sh" for how in EXECS]
    runs = [play(host, f"threads 1 50 exec {h} {p}") for h, p in zip(EXECS, paths, strict=True)]
    for how, run in zip(EXECS, runs, strict=True):
        given = " given" if how.endswith(("e", "at")) else ""
        assert run.stdout == f"{NUMBERS}{given}\n", how
    trace = joined(host, [run.traces[0] for run in runs])
    assert [(call.name, call.dur) for call in trace.slices("process")] == [(h, -1) for h in EXECS]
    assert [one.args["end"] for one in trace.slices(name="Trace end")] == ["exec"] * len(EXECS)
    assert events(trace) == 50 * len(EXECS)
    assert not left_for_recovery(host)


def test_an_exec_of_nothing_keeps_the_recovery_data(host):
    steps = "events 5 exec execv /missing exec execlp missing exec execl /etc wait events 5"
    process = start(host, f"{steps} die kill")
    process.wait_for(lambda: has_begun(process))
    process.write("\n")
    run = process.wait()
    expected = [errno.ENOENT, errno.ENOENT, errno.EACCES]
    assert run.stdout == "".join(f"errno {number}\n" for number in expected)
    recover(host, *run.traces)
    assert [call.args["errno"] for call in run.trace.slices("process")] == expected
    assert (events(run.trace), ending(run.trace)["end"]) == (10, "recovered")


def test_the_trace_goes_on_after_an_exec_that_fails_late(host):
    (junk := host.folder / "junk").write_text("no program")
    junk.chmod(0o700)
    run = play(host, f"push open events 5 exec execv {junk} events 5 pop")
    assert run.stdout == f"errno {errno.ENOEXEC}\n"
    assert (events(run.trace), ending(run.trace)["end"]) == (10, "clean")
    assert not run.trace.query("select name from slice where dur = -1")


@pytest.mark.parametrize(
    ("steps", "status", "end"), [("die _exit", 7, "clean"), ("exec execl /bin/sh", 0, "exec")]
)
def test_the_trace_is_completed_with_the_source_off(host, steps, status, end):
    run = play(host, f"events 9 {steps}", status, settings={"sources": "-process"})
    assert (events(run.trace), ending(run.trace)["end"]) == (9, end)
    assert not run.trace.slices("process")


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing(host, method):
    script = PROGRAMS / "workers.py"
    run = host.run(sys.executable, script, roctx_library(), method, settings=own_recovery(host))
    rows = [line.split() for line in run.stdout.splitlines()]
    assert [int(status) for *_, status in rows] == [0, 3, -signal.SIGTERM]
    recover(host, run.folder)
    names = by_pid(joined(host, run.traces), "marker_api")
    assert set(names.pop(run.pid)) == {"parent"}
    assert names == {int(pid): [name] for name, pid, _ in rows}
    assert not left_for_recovery(host)


def test_one_fixed_name_overwrites_nothing(host):
    python = (
        "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]).roctxMarkA(b'python');"
        "os.execvp('env', ['env', sys.argv[2], 'mark', 'replaced'])"
    )
    script = """
        for rank in 0 1 2 3 4 5 6 7; do RANK=$rank "$3" mark rank$rank & done; wait
        RANK=0 "$3" mark restarted
        exec "$0" -c "$1" "$2" "$3"
    """
    arguments = [sys.executable, python, roctx_library(), scenario_program()]
    run = host.run("bash", "-c", script, *arguments, settings={"output": "one.pftrace"})
    assert len(run.traces) == 11
    names = joined(host, run.traces).column("select name from slice where category = 'marker_api'")
    assert sorted(names) == ["python", *(f"rank{n}" for n in range(8)), "replaced", "restarted"]


def test_equal_pids_on_two_hosts_overwrite_nothing(host):
    # Another host's process has taken both the name and the name with this pid.
    script = 'echo a > one.pftrace; echo b > one-$$.pftrace; exec "$0" events 4'
    run = host.run("sh", "-c", script, scenario_program(), settings={"output": "one.pftrace"})
    assert (run.folder / "one.pftrace").read_text() == "a\n"
    assert (run.folder / f"one-{run.pid}.pftrace").read_text() == "b\n"
    assert events(joined(host, [run.folder / f"one-{run.pid}-2.pftrace"])) == 4


def test_a_lingering_child_holds_up_neither_the_exit_nor_a_pipe(host):
    python = """if True:
        import ctypes, os, signal, sys, time
        mark = ctypes.CDLL(sys.argv[1]).roctxMarkA
        mark(b"parent")
        if os.fork() == 0:
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(number, signal.SIG_IGN)
            mark(b"child")
            os.close(1)
            time.sleep(600)
        print("done")
    """
    piped = '"$0" -c "$1" "$2" | cat'
    arguments = [sys.executable, python, roctx_library()]
    run = host.run("sh", "-c", piped, *arguments, settings=own_recovery(host), timeout=60)
    assert run.stdout == "done\n"
    os.killpg(run.pid, 0)
    assert "wrote" in run.stderr


def test_a_child_that_loads_hip_late_is_traced_and_inherits_nothing_more(machine):
    python = """if True:
        import ctypes, subprocess, sys
        assert ctypes.CDLL(sys.argv[1]).launch_kernels() == 0
        if len(sys.argv) > 2:
            subprocess.run([sys.executable, "-c", sys.argv[2], sys.argv[1]], check=True)
        else:
            subprocess.run("env")
    """
    command = [sys.executable, "-c", python, machine.build("worker.hip", shared=True), python]
    traced, untraced = machine.run(*command), machine.run(*command, how=How.UNTRACED)

    def variables(run):
        return {line.split("=")[0] for line in run.stdout.splitlines()}

    assert variables(traced) - {"LD_PRELOAD"} == variables(untraced) - {"LD_PRELOAD"} | {
        "ROCSYS_PERFETTO"
    }
    assert len(traced.traces) == 2
    assert len(joined(machine, traced.traces).slices("kernel_dispatch")) == 100


def test_a_closed_stderr_pipe_raises_no_signal():
    reader, writer = os.pipe()
    os.close(reader)
    wrong = {"LD_PRELOAD": str(LIBRARY), "ROCSYS_PERFETTO": "1", "ROCSYS_PERFETTO_SOURCES": "?"}
    status = subprocess.call([scenario_program()], env=wrong, stderr=writer)
    os.close(writer)
    assert status == 0
