"""Sources `pthread` and `lock`."""

import errno
from collections import Counter

import pytest

from harness import How, Trace
from tools.packages import Conda
from tools.project import LIBRARY

OPEN_MPI = Conda("openmpi-4", ["openmpi=4.1.6"])
EVERY_LOCK = {"sources": "lock", "uncontended_locks": "on"}


@pytest.fixture
def program(host):
    return host.build("host/threads.c")


def test_threads_from_creation_to_join(host, program):
    trace = host.run(program, "lives", settings={"sources": "pthread"}).trace
    calls = trace.slices("pthread")
    assert Counter(call.name for call in calls) == {
        "pthread_create": 3,
        "start_thread": 3,
        "pthread_setname_np": 3,
        "pthread_barrier_wait": 4,
        "pthread_join": 3,
    }
    assert all(call.dur >= 0 for call in calls)
    creations = trace.slices(name="pthread_create")
    lives = sorted(trace.slices(name="start_thread"), key=lambda life: life.args["arg"])
    assert sorted(trace.flows()) == [(a.id, b.id) for a, b in zip(creations, lives, strict=True)]
    joined = [join.args["thread"] for join in trace.slices(name="pthread_join")]
    assert joined == [life.args["thread"] for life in lives]
    assert [life.args.get("result") for life in lives] == [10, None, None]
    names = dict(trace.query("select tid, name from thread"))
    assert [names[life.tid] for life in lives] == ["returns", "exits", "is cancelled"]


def test_only_contended_locks_by_default(host, program):
    run = host.run(program, "waits", settings={"sources": "lock"})
    waits = run.trace.slices("pthread")
    kinds = ["mutex_lock", "rwlock_rdlock", "rwlock_wrlock", "spin_lock"]
    assert [wait.name for wait in waits] == [f"pthread_{kind}" for kind in kinds]
    assert {(wait.tid, wait.args["result"]) for wait in waits} == {(run.pid, 0)}
    assert waits[0].args["mutex"] == int(run.stdout)


def test_every_lock_on_request_even_from_a_signal_handler(host, program):
    run = host.run(program, "signals", settings=EVERY_LOCK)
    counts = dict(run.trace.query("select name, count(*) as calls from slice group by name"))
    assert counts["pthread_mutex_lock"] == counts["pthread_mutex_unlock"] == 20000
    assert counts["pthread_spin_lock"] > 0
    assert run.trace.value("select count(*) from slice where dur < 0") == 0


@pytest.mark.parametrize("settings", [{"sources": "lock"}, EVERY_LOCK], ids=["waits", "all"])
def test_locks_keep_their_results(host, program, settings):
    host.run(program, "results", how=How.UNTRACED)
    trace = host.run(program, "results", settings=settings).trace
    results = {call.args["result"] for call in trace.slices("pthread")}
    assert results >= {errno.EDEADLK, errno.ETIMEDOUT}


@pytest.mark.parametrize("uncontended", ["off", "on"])
def test_an_allocator_may_take_locks(host, uncontended):
    settings = {"sources": "lock,pthread,sample", "uncontended_locks": uncontended}
    trace = host.run(host.build("host/locking_allocator.c"), settings=settings).trace
    assert len(trace.slices(name="start_thread")) == 12
    assert len({wait.args["mutex"] for wait in trace.slices(name="pthread_mutex_lock")}) == 2
    assert trace.slices(name="Trace end")[0].args["lost"] == 0
    threads = trace.column("select name from thread where name is not null")
    assert not [name for name in threads if name.startswith("rocsys-")]


def test_open_mpi_starts_and_ends(host):
    root = OPEN_MPI.path
    flags = [f"-isystem{root}/include", f"-Wl,-rpath,{root}/lib"]
    program = host.build("host/two_ranks.c", flags=flags, libs=[root / "lib/libmpi.so"])
    launch = "--allow-run-as-root --oversubscribe -n 2 --mca plm isolated --mca pml ob1"
    loopback = "--mca btl self,vader --mca oob_tcp_if_include lo"
    run = host.run(
        root / "bin/mpirun",
        *f"{launch} {loopback}".split(),
        *("env", f"LD_PRELOAD={LIBRARY}", "ROCSYS_PERFETTO=1", program),
        how=How.UNTRACED,
        settings=EVERY_LOCK | {"sources": "+lock,+pthread,+sample,+numa"},
    )
    assert len(run.traces) == 2
    for trace in map(Trace, run.traces):
        assert trace.slices(name="pthread_create")
        assert trace.value("select count(*) from slice where name = 'pthread_mutex_lock'") > 100
        assert trace.value("select count(*) from perf_sample") > 0
