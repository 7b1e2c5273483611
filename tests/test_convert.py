"""`convert`: an outside reader accepts each format, with the right counts and times."""

import csv
import json
import re
from collections import Counter

import pytest

from harness.machine import How
from harness.trace import Trace
from offline import HOSTILE, flow_times, habits, limited
from pretend import MS, US, Host, Process
from tools.packages import Debian, Wheels
from tools.project import COMMAND, ROOT, output_of

DUCKDB = Wheels("duckdb", ["duckdb==1.4.1"])
BABELTRACE = Debian("babeltrace2", ["babeltrace2"])


def duck(sql, folder):
    DUCKDB.activate()
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"set file_search_path = '{folder}'")
        return database.sql(sql).fetchall()


def convert(host, path, to):
    return host.tool("convert", path, "--to", to, "-o", "out").folder / "out"


@pytest.fixture
def steps(machine):
    return habits(machine, "steps")


def times(slices):
    return sorted((one.ts, one.dur, one.category, one.name) for one in slices)


def test_text_has_a_line_for_each_record(host, steps):
    trace = Trace(steps)
    lines = host.tool("convert", steps, "--to", "TEXT").stdout.splitlines()[1:]
    rows = [line.split("\t") for line in lines]
    slices = sorted((int(r[0]), int(r[1]), r[5], r[6]) for r in rows if r[5] != "counter")
    assert slices == times(trace.slices())
    assert len(rows) - len(slices) == len(trace.counter("*"))


def test_json_in_the_trace_processor(host, steps):
    before, after = Trace(steps), Trace(convert(host, steps, "json"))
    assert times(after.slices()) == times(before.slices())
    assert flow_times(after) == flow_times(before)
    assert sorted(after.counter("*")) == sorted(before.counter("*"))
    grids = "select sum(extract_arg(arg_set_id, '{}.grid_x')) as sum from slice"
    assert after.value(grids.format("args")) == before.value(grids.format("debug"))


def test_json_keeps_hosts_apart_and_merged_flows(host, tmp_path):
    sender, receiver = Process(0, Host("a")), Process(1, Host("b"))
    sender.mpi("MPI_Send", 2 * MS, 3 * MS, peer=1, seq=0)
    receiver.mpi("MPI_Recv", MS, 4 * MS, peer=0, seq=0)
    receiver.call("hipFree", 5 * MS, None)
    paths = sender.save(tmp_path / "job"), receiver.save(tmp_path / "job", end=None)
    apart = Trace(convert(host, tmp_path / "job", "json"))
    assert apart.value("select count(*) as count from process where name glob 'app*'") == 2
    assert [one.dur for one in apart.slices(name="hipFree")] == [-1]
    merged = host.tool("merge", *paths)
    assert flow_times(Trace(convert(host, merged.folder, "json"))) == flow_times(merged.trace) != []


def test_csv_in_duckdb(host, steps):
    trace, folder = Trace(steps), convert(host, steps, "csv")

    def rows(file, columns):
        span = "Start_Timestamp, End_Timestamp"
        return sorted(duck(f"select {span}, {columns} from '*/*_{file}_trace.csv'", folder))

    calls = trace.slices("hip_api")
    assert rows("hip_api", "Function, Thread_Id, Correlation_Id") == sorted(
        (one.ts, one.end, one.name, one.tid, one.args["corr_id"]) for one in calls
    )
    assert rows("kernel", "Kernel_Name, Agent_Id, Stream_Id, Grid_Size_X, Thread_Id") == sorted(
        (k.ts, k.end, k.name, "Agent 1", k.args["stream"], k.args["grid_x"], calls[0].tid)
        for k in trace.slices("kernel_dispatch")
    )
    assert rows("memory_copy", "Direction") == sorted(
        (one.ts, one.end, "MEMORY_COPY_" + one.name.upper().replace(" ", "_"))
        for one in trace.slices("memory_copy")
    )
    assert len(rows("marker_api", "Function")) == 5


def test_csv_has_hardware_counters(host, tmp_path):
    process = Process(host=Host("../escape"))
    process.kernel("a", MS, 2 * MS, **{"counter.SQ_WAVES": 64, "counter.Busy": 0.5})
    folder = convert(host, process.save(tmp_path), "csv")
    query = "select Kernel_Name, Counter_Name, Counter_Value from '*/100_counter_collection.csv'"
    assert duck(query, folder) == [("a", "SQ_WAVES", 64), ("a", "Busy", 0.5)]


def test_ctf_in_babeltrace(host, steps):
    trace, libraries = Trace(steps), BABELTRACE.libraries / "babeltrace2" / "plugins"
    command = [BABELTRACE.program("babeltrace2"), "--plugin-path", libraries, "--clock-cycles"]
    printed = output_of(*command, convert(host, steps, "ctf"))
    pattern = r'^\[(\d+)\] .*? (begin|end|instant): .*?category = "(\w+)", name = "(.*?)"'
    found = re.findall(pattern, printed, re.MULTILINE)
    expected = Counter()
    for one in trace.slices():
        edges = {"instant": one.ts} if one.dur == 0 else {"begin": one.ts, "end": one.end}
        expected.update((time, kind, one.category, one.name) for kind, time in edges.items())
    assert Counter((int(time), *rest) for time, *rest in found) == expected
    assert printed.count(" counter: ") == len(trace.counter("*"))


def test_parquet_in_duckdb(host, steps):
    trace, folder = Trace(steps), convert(host, steps, "parquet")
    query = "select start_ns, duration_ns, category, name from 'slices/*/*.parquet'"
    assert sorted(duck(query, folder)) == times(trace.slices())
    query = "select time_ns, value from 'counters/*/*.parquet'"
    assert sorted(duck(query, folder)) == sorted(trace.counter("*"))
    query = "select sum(bytes), sum((args ->> 'grid_x')::int) from 'slices/*/*.parquet'"
    totals = [sum(one.args.get(key, 0) for one in trace.slices()) for key in ("bytes", "grid_x")]
    assert duck(query, folder) == [tuple(totals)]


def test_tasks_share_a_conversion_and_the_manuals_query_reads_it(host, tmp_path):
    for rank in range(7):
        process = Process(rank, pid=100 + rank)
        for step in range(10):
            process.kernel("gemm", step * MS, step * MS + (rank + 1) * US)
        process.save(tmp_path / "job")
    command = [COMMAND, "convert", tmp_path / "job", "--to=parquet", "-o", tmp_path / "tables"]
    environments = [{"SLURM_PROCID": str(task), "SLURM_NTASKS": "3"} for task in range(3)]
    tasks = [host.start(*command, "--distributed", how=How.UNTRACED, env=e) for e in environments]
    assert [task.wait().status for task in tasks] == [0] * 3
    [query] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/convert.md").read_text(), re.DOTALL)
    assert duck(query, tmp_path) == [(rank, "gemm", 10, (rank + 1) * 10 * US) for rank in range(7)]
    assert "launcher" in host.tool(*command[1:], "--distributed", status=1).stderr


def test_the_programs_text_stays_text(machine):
    path = habits(machine, "marks", *HOSTILE)
    events = json.loads(convert(machine, path, "json").read_text())["traceEvents"]
    assert [one["name"] for one in events if one.get("cat") == "marker_api"] == HOSTILE
    [file] = convert(machine, path, "csv").glob("*/*_marker_api_trace.csv")
    with file.open(newline="") as rows:
        assert [row["Function"] for row in csv.DictReader(rows)] == ["'" + HOSTILE[0], *HOSTILE[1:]]
    lines = convert(machine, path, "text").read_text().split("\n")[:-1]
    assert all(line.count("\t") == 7 and line.replace("\t", "").isprintable() for line in lines)


@pytest.mark.parametrize("to", ["text", "csv", "json", "ctf", "parquet"])
def test_a_failure_leaves_nothing(host, steps, to):
    limits = "trap '' XFSZ; ulimit -f 2"
    run = limited(host, limits, "convert", steps, "--to", to, "-o", "out", status=1)
    assert "cannot write" in run.stderr and not list(run.folder.iterdir())
