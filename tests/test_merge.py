"""`merge`: ranks stay apart, flows join them, and clocks are corrected within the stated error."""

import random
import re

import pytest

from harness.trace import Trace
from offline import essence, flow_times, habits, limited, rccl, report, rewritten
from pretend import DAY, MS, SECOND, US, Host, Process

HOSTS = [
    Host("a", uptime=3 * DAY),
    Host("b", uptime=100 * SECOND, wall_error=5 * MS, drift=50e-6),
    Host("c", uptime=40 * DAY, wall_error=-7 * MS, drift=-30e-6),
    Host("d", uptime=DAY, wall_error=2 * MS, drift=10e-6),
]

OWNED = """
    create perfetto table owned as
    select slice.*, process.name as owner, extract_arg(slice.arg_set_id, 'debug.seq') as seq
    from slice left join thread_track on thread_track.id = track_id left join thread using (utid)
    left join process using (upid)"""


def joined(trace):
    trace.query(OWNED)
    return trace.query("""
        select a.name as source, b.name as target, a.owner as sender, b.owner as receiver,
          a.seq as source_seq, b.seq as target_seq, a.ts as sent, arrival.ts as received
        from flow join owned a on a.id = slice_out join slice arrival on arrival.id = slice_in
        join owned b on b.id = arrival.parent_id
        where a.category = 'mpi'""")


def message(sender, receiver, time, seq, latency):
    sender.mpi("MPI_Send", time, time + US, peer=receiver.rank, seq=seq, tag=0, ranks=4)
    end = time + latency
    receiver.mpi("MPI_Recv", time - 20 * US, end, peer=sender.rank, seq=seq, tag=0, ranks=4)


def starts(trace):
    return [one.args for one in trace.slices("trace_info", "Trace start")]


@pytest.mark.parametrize("hosts", [2, 4])
def test_hosts_with_equal_pids_and_skewed_clocks(host, tmp_path, hosts):
    """With four, the messages go one way round a ring."""
    ranks, chance = [Process(rank, HOSTS[rank]) for rank in range(hosts)], random.Random(1)
    for seq in range(100):
        for rank, process in enumerate(ranks):
            time = (seq + 1) * SECOND + rank * MS
            message(process, ranks[(rank + 1) % hosts], time, seq, chance.randrange(3 * US, 9 * US))
        for process in ranks:
            time = (seq + 1) * SECOND + 500 * MS
            process.kernel(f"of rank {process.rank}", time, time + US, launched=time - 5 * US)
    for process in ranks:
        process.save(tmp_path / "job")
    run = host.tool("merge", tmp_path / "job")
    trace = run.trace

    names = trace.column("select name from process where pid > 0 order by upid")
    assert names == [f"app (rank {rank})" for rank in range(hosts)]
    flows = joined(trace)
    assert len(flows) == 100 * hosts
    for flow in flows:
        assert names.index(flow.receiver) == (names.index(flow.sender) + 1) % hosts
        assert (flow.source, flow.target) == ("MPI_Send", "MPI_Recv")
        assert flow.source_seq == flow.target_seq and flow.sent < flow.received
    launches = trace.query("""select a.owner, b.name, count(*) as count from flow
        join owned a on a.id = slice_out join owned b on b.id = slice_in
        where a.category = 'hip_api' group by 1, 2""")
    assert launches == [(name, f"of rank {rank}", 100) for rank, name in enumerate(names)]
    assert "still ends before" not in run.stderr

    if hosts == 2:
        [about] = [about for about in starts(trace) if about["rank"] == 1]
        truth = [HOSTS[0].clock((seq + 1) * SECOND + 500 * MS) for seq in range(100)]
        errors = [abs(k.ts - t) for k, t in zip(trace.slices(name="of rank 1"), truth, strict=True)]
        assert max(errors) <= about["clock_error_ns"] < 10 * US
        assert about["clock_drift_ppm"] == pytest.approx(-50, abs=0.1)
        assert re.search(r"b: .* the remaining error is at most [\d.]+ us", run.stderr)


def test_collectives_correct_clocks_and_lead_from_the_last_member(host, tmp_path):
    ranks, chance = [Process(rank, HOSTS[rank]) for rank in range(4)], random.Random(2)
    for seq in range(80):
        for process in ranks:
            time = (seq + 1) * SECOND
            start = time if process.rank == seq % 4 else time - 200 * US
            end = time + chance.randrange(5 * US, 15 * US)
            process.mpi("MPI_Allreduce", start, end, seq=seq, ranks=4)
    trace = rewritten(host, "merge", *(process.save(tmp_path) for process in ranks))
    flows = joined(trace)
    assert len(flows) == 80 * 3
    assert all(flow.sender == f"app (rank {flow.source_seq % 4})" for flow in flows)
    assert (
        trace.value("""select min(margin) as least from (select min(ts + dur) - max(ts) as margin
        from owned where category = 'mpi' group by seq)""")
        > 0
    )
    assert all(about["clock_error_ns"] < 20 * US for about in starts(trace))


def test_without_messages_the_wall_clock_holds_and_the_error_is_unknown(host, tmp_path):
    for rank in range(2):
        process = Process(rank, HOSTS[rank])
        process.kernel("work", US, 2 * US)
        process.save(tmp_path / "job")
    run = host.tool("merge", tmp_path / "job")
    first, second = run.trace.slices("kernel_dispatch")
    assert second.ts - first.ts == 5 * MS
    assert "the remaining error is unknown" in run.stderr


def test_one_trace_is_unchanged(machine):
    path = habits(machine, "steps")
    before, after = Trace(path), rewritten(machine, "merge", path)
    assert essence(after.slices()) == essence(before.slices())
    assert flow_times(after) == flow_times(before)
    assert sorted(after.counter("*")) == sorted(before.counter("*"))


def test_two_runs_in_one_folder_are_pointed_out(host, tmp_path):
    for pid in (100, 200):
        process = Process(rank=0, pid=pid, seed=pid)
        process.call("hipMalloc", MS, 2 * MS)
        (folder := tmp_path / "runs" / str(pid)).mkdir(parents=True)
        process.save(folder)
    assert "several processes have rank 0" in host.tool("merge", tmp_path / "runs").stderr
    assert "several" not in host.tool("merge", folder).stderr


def test_rccls_kernels_are_joined(machine):
    folder = rccl(machine, "two_processes").folder
    separate = report(machine, folder)
    machine.tool("merge", folder, "-o", folder / "all.pftrace")
    pairs = Trace(folder / "all.pftrace").query("""
        select extract_arg(a.arg_set_id, 'debug.seq') as source,
          extract_arg(b.arg_set_id, 'debug.seq') as target
        from flow join slice a on a.id = slice_out join slice arrival on arrival.id = slice_in
        join slice b on b.id = arrival.parent_id where a.category = 'kernel_dispatch'""")
    # Simulated kernels do not wait for each other, so only those that overlap can be joined.
    assert all(source == target for source, target in pairs)
    # The merged file is not counted beside its inputs, and says the same alone.
    assert report(machine, folder) == separate
    assert report(machine, folder / "all.pftrace")["kernels"] == separate["kernels"]


def test_rccls_messages_find_their_peers_through_their_calls(host, tmp_path):
    ranks = [Process(rank, pid=10 + rank) for rank in range(3)]
    for process, name, peer, start in [(ranks[0], "ncclSend", 2, 5), (ranks[2], "ncclRecv", 0, 3)]:
        shared = {"comm": 1, "seq": 0, "ranks": 3, "bytes": 8}
        process.call(name, MS, 2 * MS, "rccl_api", rank=process.rank, peer=peer, **shared)
        process.kernel("rccl", start * MS, 6 * MS, collective=name, **shared)
    merged = host.tool("merge", *(process.save(tmp_path) for process in ranks))
    origin = ranks[0].host.clock(0)
    assert flow_times(merged.trace) == [(origin + 5 * MS, origin + 6 * MS)]
    assert flow_times(rewritten(host, "merge", merged.folder)) == flow_times(merged.trace)


def test_1024_ranks_need_few_files_and_little_memory(host, tmp_path):
    for rank in range(1024):
        node = Host(f"n{rank // 8}", uptime=(1 + rank // 8) * DAY, wall_error=rank // 8 * 37 * US)
        process = Process(rank, node, pid=100 + rank % 8)
        for seq in range(4):
            time = (seq + 1) * SECOND
            process.mpi("MPI_Barrier", time - rank % 5 * US, time + 20 * US, seq=seq, ranks=1024)
        process.save(tmp_path / "job")
    run = limited(host, "ulimit -n 256; ulimit -d 1048576", "merge", tmp_path / "job")
    names = run.trace.column("select name from process where pid > 0 order by upid")
    assert names == [f"app (rank {rank})" for rank in range(1024)]
    assert len(joined(run.trace)) == 4 * 1023


def test_output_is_whole_or_absent_and_replaces_nothing(machine):
    path = habits(machine, "calls", 20_000)
    content = path.read_bytes()
    assert "exists" in machine.tool("merge", path, "-o", path, status=1).stderr
    full = limited(machine, "trap '' XFSZ; ulimit -f 16", "merge", path, status=1)
    assert "cannot write" in full.stderr and not list(full.folder.iterdir())
    assert path.read_bytes() == content
