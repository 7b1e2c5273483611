"""`report`: its figures against SQL, and each finding against a program that has it."""

import signal

import pytest

from harness.trace import Trace
from offline import HOSTILE, habits, habits_program, rccl, report
from pretend import MS, US, Process

STAT = "count(*), sum(dur), min(dur), max(dur)"
CALLS = "category in ('hip_api', 'hsa_api', 'rccl_api', 'mpi', 'process')"


def arg(name):
    return f"extract_arg(arg_set_id, 'debug.{name}')"


def stat(row):
    return row["count"], row["total_ns"], row["min_ns"], row["max_ns"]


def sql(trace, columns, rest):
    named = ", ".join(f"{column} as c{index}" for index, column in enumerate(columns))
    return sorted(map(tuple, trace.query(f"select {named} from {rest}")))


def covered(trace, agent, condition):
    """The length of the union of a GPU's slices."""
    return trace.value(f"""
        select ifnull(sum(max(0, ts + dur - max(ts, ifnull(until, 0)))), 0) as ns from (
          select ts, dur, max(ts + dur) over (
            order by ts, id rows between unbounded preceding and 1 preceding) as until
          from slice where {arg("agent")} = {agent} and {condition})""")


def assert_equals_sql(found, trace):
    stats = STAT.split(", ")
    for table, where in {
        "kernels": "category = 'kernel_dispatch'",
        "calls": CALLS,
        "ranges": "category = 'marker_api' and dur > 0",
        "gpu_ranges": "category = 'marker_gpu'",
        "copies": "category = 'memory_copy'",
    }.items():
        expected = sql(trace, ["name", *stats], f"slice where {where} group by 1")
        assert expected, table
        assert sorted((row["name"], *stat(row)) for row in found[table]) == expected

    rates = ["name", f"sum({arg('bytes')}) * 1e9 / sum(dur)"]
    expected = dict(sql(trace, rates, "slice where category = 'memory_copy' group by 1"))
    assert {r["name"]: r["bytes_per_second"] for r in found["copies"]} == pytest.approx(expected)

    nodes = f"slice where category = 'kernel_dispatch' and {arg('node')} >= 0 group by 1, 2, 3"
    assert sorted(
        (r["graph"], r["node"], r["name"], *stat(r)) for r in found["graph_nodes"]
    ) == sql(trace, [arg("graph"), arg("node"), "name", *stats], nodes)

    latencies = """(select max(0, b.ts - a.ts) as dur from flow join slice a on a.id = slice_out
        join slice b on b.id = slice_in where b.category = 'kernel_dispatch')"""
    assert [stat(found["launch_latency"])] == sql(trace, stats, latencies)

    kernel, work = "category = 'kernel_dispatch'", "category in ('kernel_dispatch', 'memory_copy')"
    spans = sql(trace, [arg("agent"), "max(ts + dur) - min(ts)"], f"slice where {work} group by 1")
    assert [(gpu["agent"], gpu["span_ns"]) for gpu in found["gpus"]] == spans
    for gpu in found["gpus"]:
        computes = f"{kernel} and {arg('collective')} is null and name not glob '?ccl*Kernel*'"
        conditions = (computes, kernel, work)
        compute, kernels, busy = (covered(trace, gpu["agent"], one) for one in conditions)
        shares = [gpu[f"{name}_ns"] for name in ("compute", "communication", "copy", "idle")]
        assert shares == [compute, kernels - compute, busy - kernels, gpu["span_ns"] - busy]


@pytest.mark.parametrize("compress", ["on", "off"])
def test_figures_equal_sql(machine, compress):
    path = habits(machine, "steps", settings={"compress": compress})
    found = report(machine, path)
    assert_equals_sql(found, Trace(path))
    assert (found["whole"], found["totals"]["kernels"], len(found["graph_nodes"])) == (True, 25, 3)


def test_figures_of_collectives_equal_sql(machine):
    run = rccl(machine, "one_process")
    found = report(machine, run.folder)
    assert_equals_sql(found, run.trace)
    rows = {row["name"]: row for row in found["collectives"]}
    for name, factor in {"ncclAllReduce": 1, "ncclAllGather": 0.5, "ncclReduce": 1}.items():
        where = f"{arg('collective')} = '{name}' and {arg('fused')} is null"
        rate = run.trace.value(f"""select sum({arg("bytes")}) * 1e9 / sum(dur) as rate
            from slice where category = 'kernel_dispatch' and {where}""")
        assert rows[name]["bytes_per_second"] == pytest.approx(rate)
        assert rows[name]["bus_bytes_per_second"] == pytest.approx(rate * factor)


def findings(host, path):
    return {finding["kind"]: finding for finding in reversed(report(host, path)["findings"])}


@pytest.mark.parametrize(
    ("habit", "kind", "evidence"),
    [
        ("gap", "gpu_gaps", 'within the range "load data"'),
        ("short kernels", "launch_bound", "short kernels"),
        ("synchronous", "synchronous_copies", "10 synchronous copies"),
        ("pageable", "pageable_copies", "10 copies moved 10.5 MB"),
    ],
)
def test_a_bad_habit_is_found(machine, habit, kind, evidence):
    path = habits(machine.simulated(), habit)
    found = findings(machine, path)
    assert evidence in found[kind]["text"]
    assert found[kind]["ts"] in Trace(path).column(
        "select ts from slice union select ts + dur from slice"
    )
    assert not ({"synchronous_copies", "pageable_copies"} - {kind}) & found.keys()


def test_good_habits_give_no_finding(machine):
    assert findings(machine, habits(machine.simulated(), "good")) == {}


def test_what_never_finished_is_named_while_it_runs_and_after_its_death(machine):
    machine = machine.simulated()
    process = machine.start(habits_program(machine), "hang")

    def named():
        found = report(machine, process.folder)["findings"] if process.traces else []
        return " ".join(finding["text"] for finding in found if finding["kind"] == "unfinished")

    process.wait_for(lambda: "hipDeviceSynchronize" in named())
    assert "still running" in report(machine, process.folder)["problems"][-1]
    process.signal(signal.SIGKILL)
    process.wait()
    machine.tool("recover", process.folder)
    assert "hipDeviceSynchronize" in named()
    assert "recovered" in report(machine, process.folder)["problems"][0]


def training(folder, late_rank=None, overlap=False):
    for rank in range(4):
        process = Process(rank, pid=100 + rank)
        for step in range(20):
            start = step * 10 * MS
            ready = start + (8 * MS if late_rank in (None, rank) else 3 * MS)
            process.kernel("gemm", start, start + 10 * MS if overlap else ready)
            details = {"comm": 1, "seq": step, "ranks": 4, "bytes": 10**6}
            end = start + 10 * MS
            process.kernel("rccl", ready, end, stream=1, collective="ncclAllReduce", **details)
        process.save(folder)
    return folder


def test_exposed_communication(host, tmp_path):
    found = findings(host, training(tmp_path / "exposed"))
    assert list(found) == ["exposed_communication"]
    assert found["exposed_communication"]["cost_ns"] == 40 * MS
    hidden = report(host, training(tmp_path / "hidden", overlap=True))
    assert hidden["findings"] == []
    assert hidden["gpus"][0]["overlapped_communication_ns"] == 40 * MS
    assert hidden["collectives"][0]["bus_bytes_per_second"] == pytest.approx(1.5 * 10**6 / 0.002)


def test_the_rank_that_the_others_waited_for(host, tmp_path):
    found = findings(host, training(tmp_path, late_rank=2))["straggler"]
    assert (found["process"], found["cost_ns"]) == ("rank 2", 100 * MS)


def test_a_gap_names_the_call_that_the_host_was_in(host, tmp_path):
    process = Process()
    process.kernel("a", 0, MS)
    process.call("hipMalloc", 2 * MS, 48 * MS)
    process.kernel("b", 50 * MS, 51 * MS)
    found = findings(host, process.save(tmp_path))["gpu_gaps"]
    assert (found["at_ns"], found["cost_ns"]) == (MS, 49 * MS)
    assert "the host spent 46.0 ms in hipMalloc" in found["text"]


def test_hardware_counters(host, tmp_path):
    process = Process()
    for index in range(3):
        process.kernel("a", index * MS, index * MS + US, **{"counter.SQ_WAVES": 1.5 * index})
    assert report(host, process.save(tmp_path))["counters"] == [
        {"kernel": "a", "counter": "SQ_WAVES", "dispatches": 3, "total": 4.5}
    ]


def test_a_baseline_is_compared(host, tmp_path):
    before, after = Process(pid=1), Process(pid=2)
    before.kernel("same", 0, MS)
    before.kernel("slower", MS, 2 * MS)
    after.kernel("same", 0, MS)
    after.kernel("slower", MS, 4 * MS)
    after.kernel("added", 4 * MS, 5 * MS)
    arguments = (after.save(tmp_path), "--baseline", before.save(tmp_path))
    changes = report(host, *arguments)["baseline"]["kernels"]
    totals = [(one["name"], one["before"]["total_ns"], one["after"]["total_ns"]) for one in changes]
    assert totals == [("slower", MS, 3 * MS), ("added", 0, MS), ("same", MS, MS)]
    assert "+200.0%" in host.tool("report", *arguments).stdout


def test_loss_and_damage_are_stated(host, tmp_path):
    process = Process()
    for index in range(500):
        process.call("hipFree", index * MS, index * MS + US)
    path = process.save(tmp_path, lost=7)
    assert report(host, path)["problems"] == ["pid 100 lost 7 events"]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found = report(host, path)
    assert f"{path} is cut off; it was read up to byte" in found["problems"][0]
    assert found["totals"]["calls"] == Trace(path, check=False).value(
        "select count(*) as calls from slice where category = 'hip_api' and dur >= 0"
    )


@pytest.mark.parametrize("command", [["report"], ["merge"], ["cut"], ["convert", "--to", "json"]])
def test_a_file_that_is_no_trace_is_named(host, tmp_path, command):
    (path := tmp_path / "notes.txt").write_text("not a trace\n")
    run = host.tool(*command, path, status=1)
    assert f"{path} is not a Perfetto trace" in run.stderr
    assert not run.stdout and not list(run.folder.iterdir())


def test_the_programs_text_stays_text(machine):
    path = habits(machine, "marks", *HOSTILE)
    assert sorted(row["name"] for row in report(machine, path)["ranges"]) == sorted(HOSTILE)
    printed = machine.tool("report", path).stdout
    assert all(line.isprintable() for line in printed.split("\n"))
    assert "two\\nlines" in printed
