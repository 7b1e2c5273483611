"""`cut`: what is kept, and that it opens alone."""

import pytest

from harness.trace import Trace
from offline import essence, flow_times, habits, report, rewritten
from pretend import DAY, MS, US, Host, Process


def test_by_time_keeps_what_crosses_the_edges(machine):
    path = habits(machine, "steps")
    whole = Trace(path)
    origin = whole.value("select start_ts from trace_bounds")
    kernels = whole.slices("kernel_dispatch", "long*")
    start, end = (kernel.ts + kernel.dur // 2 for kernel in (kernels[2], kernels[6]))
    part = rewritten(machine, "cut", path, f"--from={start - origin}ns", f"--to={end - origin} NS")
    inside = {one.id: one for one in whole.slices() if one.ts <= end and one.end >= start}
    assert essence(part.slices()) == essence(inside.values())
    flows = [(inside[a].ts, inside[b].ts) for a, b in whole.flows() if {a, b} <= inside.keys()]
    assert flow_times(part) == sorted(flows)
    memory = [value for ts, value in whole.counter("Memory in use", "GPU 1*") if ts <= start]
    assert part.counter("Memory in use", "GPU 1*") == [(start, memory[-1])]


def test_by_range(machine):
    run = machine.tool("cut", habits(machine, "steps"), "--range", "step 3")
    assert [one.name for one in run.trace.slices("marker_api")] == ["step 3"]
    assert len(run.trace.slices("kernel_dispatch")) == 5
    assert 'was cut to range "step 3"' in report(machine, run.folder)["problems"][0]


def test_by_category(machine):
    path = habits(machine, "steps")
    part = rewritten(machine, "cut", path, "--category", "Kernel_Dispatch, memory_copy")
    whole = Trace(path)
    assert essence(part.slices()) == essence(whole.slices("kernel_dispatch") + whole.slices("mem*"))
    assert not part.counter("*")


@pytest.fixture
def job(tmp_path):
    for rank in range(5):
        process = Process(rank, Host(f"node{rank}", uptime=(rank + 1) * DAY))
        process.call("forever", 0, None, "marker_api")
        for step in range(200):
            process.kernel(
                f"of rank {rank}", step * MS + 9 * US, step * MS + 99 * US, launched=step * MS
            )
        process.save(tmp_path / "job", end=None)
    return tmp_path / "job"


def test_by_rank_and_time_across_hosts(host, job):
    part = rewritten(host, "cut", job, "--rank", "1-2,4", "--from", "50ms", "--to", "0.0595s")
    counts = part.query("""select name, count(*) as count, min(ts) as first from slice
        where category = 'kernel_dispatch' group by 1""")
    assert counts == [(f"of rank {rank}", 10, 2 * DAY + 50 * MS + 9 * US) for rank in (1, 2, 4)]
    assert [one.dur for one in part.slices(name="forever")] == [-1] * 3


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--rank=9", "none of those ranks"),
        ("--range=nope", 'no ROCTx range "nope"'),
        ("--category=kernel", "no category `kernel`; it has counters, "),
        ("--from=1h", "the trace is 199 ms long"),
    ],
)
def test_an_empty_selection_is_explained(host, job, option, message):
    run = host.tool("cut", job, option, status=1)
    assert message in run.stderr and not list(run.folder.iterdir())


def test_a_bare_name_gets_the_extension(host, job):
    assert [file.name for file in host.tool("cut", job, "-o", "part").traces] == ["part.pftrace"]


def test_a_large_trace_becomes_pieces_that_each_load(machine):
    calls = 2_050_000
    path = habits(machine, "calls", calls, settings={"sources": "hip,roctx"})
    run = machine.tool("cut", path, "--from", "0")
    later, first = run.traces
    found = report(machine, first)
    assert found["calls"] == report(machine, path)["calls"]
    assert found["ranges"] == report(machine, path)["ranges"]
    assert Trace(later).slices("marker_api")[0].args == {"continued": 1}

    part = rewritten(machine, "cut", path, "--range", "part 7")
    assert part.value("select count(*) as calls from slice where name = 'hipSetDevice'") == 100_000
