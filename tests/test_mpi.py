"""MPI's calls and variables, on conda-forge's Open MPI and MPICH over shared memory."""

import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from harness.machine import PROGRAMS, Machine
from harness.trace import Trace
from tools import loopback, rocm
from tools.compiler import Toolchain
from tools.packages import Conda, Debian, DebianFiles, Wheels
from tools.project import output_of

GFORTRAN = Conda("gfortran", ["gfortran=14"])
MPI4PY = Wheels("mpi4py", ["mpi4py==4.1.0"])
NETPIPE = DebianFiles("netpipe", ["netpipe-openmpi"])
IPROUTE = Debian("iproute", ["iproute2"])

# Messages go through shared memory, and ranks that wait give up their core.
LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_coll": "^ucc,hcoll",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    **loopback.MPICH_ENV,
    "UCX_TLS": "self,sm",
}


def on_loopback():
    """Open MPI's launcher takes loopback only where there is no other interface."""
    script = '"$0" link set lo up && exec "$@"'
    return ["unshare", "-rn", "sh", "-c", script, IPROUTE.program("ip")]


@dataclass(frozen=True)
class Mpi:
    environment: Conda
    options: tuple[str, ...]
    fortran_libraries: tuple[str, ...]

    @property
    def lib(self):
        return self.environment.path / "lib"

    @property
    def toolchain(self):
        return Toolchain(
            flags=[f"-I{self.environment.path}/include"],
            link_flags=[f"-L{self.lib}", f"-Wl,-rpath,{self.lib}", "-lmpi"],
        )

    def build(self, host, source):
        return host.build(f"mpi/{source}", toolchain=self.toolchain)

    def run(self, host, ranks, *command, env=None, **settings):
        """The launcher runs under the tracer too. Returns the run, and the trace of each rank."""
        launcher = [self.environment.path / "bin" / "mpiexec", *self.options, "-n", ranks]
        settings["output"] = "%rank%.pftrace"
        run = host.run(
            *on_loopback(), *launcher, *command, settings=settings, env=LOCAL | (env or {})
        )
        assert [file.name for file in run.traces] == [f"{rank}.pftrace" for rank in range(ranks)]
        return run, [Trace(file) for file in run.traces]


OPEN_MPI = Mpi(
    Conda("openmpi", ["openmpi=5.0"]),
    ("--oversubscribe", "--bind-to", "none"),
    ("-lmpi_usempif08", "-lmpi_usempi_ignore_tkr", "-lmpi_mpifh"),
)
MPICH = Mpi(loopback.MPICH, loopback.MPICH_OPTIONS, ("-lmpifort",))


@pytest.fixture(scope="module", params=[OPEN_MPI, MPICH], ids=["openmpi", "mpich"])
def mpi(request):
    return request.param


@dataclass
class Job:
    files: list
    traces: list
    slices: list

    def args(self, name, key):
        """For each rank, that argument of each such call."""
        return [[s.args.get(key) for s in own if s.name == name] for own in self.slices]


@pytest.fixture(scope="module")
def job(mpi, tmp_path_factory):
    with ExitStack() as cleanup:
        host = Machine(rocm.DEFAULT, None, tmp_path_factory.mktemp("mpi"), cleanup)
        run, traces = mpi.run(host, 4, mpi.build(host, "calls.c"))
    return Job(run.traces, traces, [trace.slices("mpi") for trace in traces])


def messages(slices_by_rank):
    """The messages sent and those received, as (tag, comm, sender, receiver, seq, bytes)."""
    sent, received = [], []
    for one in (one for slices in slices_by_rank for one in slices):
        args = one.args
        if {"tag", "seq"} <= args.keys() and not args.get("result"):
            is_send = one.name.endswith("end")
            ends = (args["rank"], args["peer"]) if is_send else (args["peer"], args["rank"])
            message = (args["tag"], args["comm"], *ends, args["seq"], args["bytes"])
            (sent if is_send else received).append(message)
    return sorted(sent), sorted(received)


def total(trace, direction):
    return trace.counter(f"MPI bytes {direction}")[-1].value


def test_both_ends_of_each_message_agree(job):
    sent, received = messages(job.slices)
    assert sent == received
    assert len({message[:5] for message in sent}) == len(sent)
    each = [4, 8, 12, 16]
    expected = {1: [4, 24] * 2, 2: [12] * 2, 4: each, 5: [28] * 4, 20: [36] * 12}
    expected |= {21: [4, 8] * 4, 22: [4] * 4}
    expected |= {tag: [4, 8, 12] * 4 for tag in range(10, 18)}
    expected |= dict.fromkeys(range(30, 34), each)
    assert Counter((message[0], message[5]) for message in sent) == Counter(
        (tag, size) for tag, sizes in expected.items() for size in sizes
    )


# For each rank, the integers that it sends and receives.
COLLECTIVES = {
    "MPI_Bcast": [(0, 10), (10, 0), (0, 10), (0, 10)],
    "MPI_Reduce": [(11, 0), (11, 11), (11, 0), (11, 0)],
    "MPI_Allreduce": [(12, 12)] * 4,
    "MPI_Gather": [(2, 0), (2, 8), (2, 0), (2, 0)],
    "MPI_Scatterv": [(0, 1), (10, 2), (0, 3), (0, 4)],
    "MPI_Allgatherv": [(1, 10), (2, 10), (3, 10), (4, 10)],
    "MPI_Alltoallw": [(10, 4), (10, 8), (10, 12), (10, 16)],
    "MPI_Reduce_scatter": [(10, 1), (10, 2), (10, 3), (10, 4)],
    "MPI_Ialltoall": [(12, 12)] * 4,
    "MPI_Neighbor_allgather": [(2, 4)] * 4,
}


def test_collectives_have_one_number_and_each_ranks_bytes(job):
    for name, traffic in COLLECTIVES.items():
        assert job.args(name, "bytes") == [[4 * max(own)] for own in traffic], name
        assert job.args(name, "rank") == [[0], [1], [2], [3]]
        for key in ("comm", "seq", "ranks"):
            [[value], *others] = job.args(name, key)
            assert value >= 0
            assert others == [[value]] * 3
    assert job.args("MPI_Gather", "root") == [[1]] * 4


def test_counters_hold_all_bytes(job):
    for rank, trace in enumerate(job.traces):
        own_messages = messages([job.slices[rank]])
        persistent, one_sided = 2 * 5, (6, 7 + 8)
        for side, direction in enumerate(("sent", "received")):
            integers = sum(traffic[rank][side] for traffic in COLLECTIVES.values())
            integers += persistent + one_sided[side]
            in_messages = sum(message[5] for message in own_messages[side])
            assert total(trace, direction) == 4 * integers + in_messages


def test_members_and_only_they_share_a_communicators_number(job):
    made = ("MPI_Comm_split", "MPI_Comm_dup", "MPI_Comm_create_group")
    halves = [job.args(name, "new_comm") for name in made]
    assert all(ids[:2] == ids[2:] for ids in halves)
    assert len({number for ids in halves for [number] in ids}) == 6


def test_windows_and_files(job):
    assert job.args("MPI_Put", "peer") == [[1], [2], [3], [0]]
    assert job.args("MPI_Put", "comm") == job.args("MPI_Win_allocate", "new_comm")
    assert job.args("MPI_Win_fence", "seq") == [[0, 1]] * 4
    assert job.args("MPI_Get_accumulate", "bytes") == [[32]] * 4
    assert job.args("MPI_File_write_at_all", "bytes") == [[40]] * 4
    assert job.args("MPI_File_read_at", "bytes") == [[40]] * 4
    assert job.args("MPI_File_close", "comm") == job.args("MPI_File_open", "new_comm")


def test_only_the_programs_own_calls_show(job):
    assert [len(calls) for calls in job.args("MPI_Barrier", "seq")] == [3] * 4
    inner = {one.name for slices in job.slices for one in slices if one.depth > 0}
    assert inner == {"Message send", "Message recv"}


def test_merge_joins_each_send_to_its_receive(host, job, tmp_path):
    host.tool("merge", *job.files, "-o", tmp_path / "job.pftrace")
    joined = Trace(tmp_path / "job.pftrace").query("""
        select extract_arg(send.arg_set_id, 'debug.tag') tag,
          extract_arg(send.arg_set_id, 'debug.rank') sender,
          extract_arg(send.arg_set_id, 'debug.peer') receiver
        from flow join slice send on send.id = slice_out where send.name glob '*end'
    """)
    sent, _ = messages(job.slices)
    assert Counter(map(tuple, joined)) == Counter((one[0], *one[2:4]) for one in sent)


def test_the_rank_names_the_process(job):
    for rank, trace in enumerate(job.traces):
        assert trace.column("select name from process where pid > 0") == [f"calls (rank {rank})"]


@pytest.mark.parametrize(
    ("ranks", "calls"), [("0", ["MPI_Init", "MPI_Barrier", "MPI_Finalize"]), ("1", ["MPI_Init"])]
)
def test_a_rank_that_only_mpi_gives_obeys_the_setting(host, ranks, calls):
    program = MPICH.build(host, "alone.c")
    run = host.run(*on_loopback(), program, settings={"ranks": ranks}, env=LOCAL)
    assert [one.name for one in run.trace.slices("mpi")] == calls


@pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])
def test_fortran_calls_show_once(host, mpi, binding, tmp_path):
    program, toolchain = tmp_path / "bindings", mpi.toolchain
    output_of(
        *(GFORTRAN.path / "bin" / "gfortran", f"-D{binding}", "-fallow-argument-mismatch"),
        *(*toolchain.flags, f"-I{mpi.lib}", PROGRAMS / "mpi" / "bindings.F90", "-o", program),
        *(*mpi.fortran_libraries, *toolchain.link_flags, "-Wl,--allow-shlib-undefined"),
    )
    _, traces = mpi.run(host, 2, program)
    slices = [trace.slices("mpi") for trace in traces]
    start = ["MPI_Init", "MPI_Comm_dup"]
    end = ["MPI_Allgather", "MPI_Finalize"]
    assert [one.name for one in slices[0]] == [*start, "MPI_Send", *end]
    receive = ["MPI_Irecv", "MPI_Wait", "Message recv"]
    assert [one.name for one in slices[1]] == [*start, *receive, *end]
    sent, received = messages(slices)
    assert sent == received == [(7, slices[0][1].args["new_comm"], 0, 1, 0, 20)]
    assert (total(traces[0], "sent"), total(traces[1], "received")) == (20 + 12, 20 + 24)


def test_mpi4py(host, mpi):
    env = {"PYTHONPATH": MPI4PY.path, "LD_LIBRARY_PATH": mpi.lib}
    _, traces = mpi.run(host, 2, sys.executable, PROGRAMS / "mpi" / "buffers.py", env=env)
    sent, received = messages(trace.slices("mpi") for trace in traces)
    assert sent == received == [(7, 0, 0, 1, 0, 1000)]
    assert total(traces[1], "received") == 1000 + 24


def test_netpipe(host):
    [program] = NETPIPE.path.glob("usr/bin/NPopenmpi")
    sizes = ("-l", 1024, "-u", 1024, "-p", 0, "-n", 20)
    _, traces = OPEN_MPI.run(host, 2, program, *sizes, env={"LD_LIBRARY_PATH": OPEN_MPI.lib})
    sent, received = messages(trace.slices("mpi") for trace in traces)
    assert sent == received
    # A hundred round trips to gauge the latency, then three trials.
    assert sum(message[5] == 1024 for message in sent) == 2 * (100 + 3 * 20)
    assert total(traces[0], "sent") == total(traces[1], "received")


def test_an_unknown_abi_is_forwarded_undecoded(host):
    library = host.build("mpi/mpi_unknown.c", shared=True)
    call = f"ctypes.CDLL('{library}').MPI_Rget_accumulate(*range(1, 14))"
    run = host.run(sys.executable, "-c", f"import ctypes; print({call})")
    [only] = run.trace.slices("mpi")
    assert only.args.keys() == {"corr_id", "result"}
    assert only.args["result"] == int(run.stdout) == sum(n * n for n in range(1, 14))


def test_variables_become_counters(host):
    run, traces = OPEN_MPI.run(
        host,
        2,
        OPEN_MPI.build(host, "unexpected.c"),
        sources="mpi-pvar",
        mpi_pvars="PML_*_unexpected_msgq_lengt?, nothing_*",
        telemetry_period="10ms",
    )
    values = [row.value for row in traces[1].counter("pml_ob1_unexpected_msgq_length")]
    assert max(values) >= 5
    assert values[-1] == 0
    assert not traces[1].slices("mpi")
    assert run.stderr.count('matches "nothing_*"') == 1


def test_all_variables_can_be_chosen(host, mpi):
    program = mpi.build(host, "unexpected.c")
    _, traces = mpi.run(host, 2, program, sources="+mpi-pvar", mpi_pvars="*")
    assert total(traces[1], "received") == 20


def test_doctor_lists_the_variables(host):
    run = host.tool("doctor", OPEN_MPI.build(host, "unexpected.c"), status=None)
    assert "pml_ob1_unexpected_msgq_length (size): Number of unexpected messages" in run.stdout
