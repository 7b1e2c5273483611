"""`./dev demo` traces each example, and the trace holds what the example's source does."""

import json
import struct
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from harness import How, Machine, Trace
from tools import rocm
from tools.project import ROOT


def dev(host, *arguments):
    return host.run(sys.executable, ROOT / "dev", *arguments, how=How.UNTRACED)


def demo(host, example, simulated_gpus):
    """Returns the run, and how many GPUs or ranks reported their results."""
    run = dev(host, "demo", example, "--no-build")
    verdicts = [line for line in run.stdout.splitlines() if "results" in line]
    assert len(verdicts) == simulated_gpus or "simulated GPUs" not in run.stderr
    return run, len(verdicts)


def whole_report(host, run):
    report = json.loads(host.tool("report", run.folder, "--json").stdout)
    assert report["whole"], report["problems"]
    return report


def names(slices):
    return Counter(one.name for one in slices)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with ExitStack() as cleanup:
        host = Machine(rocm.DEFAULT, None, tmp_path_factory.mktemp("pipeline"), cleanup)
        yield demo(host, "pipeline", 2)


def test_pipeline(host, pipeline):
    run, gpus = pipeline
    batches = 100 * gpus
    kernels, copies = (run.trace.slices(kind) for kind in ("kernel_dispatch", "memory_copy"))
    assert names(kernels) == {"amplify": batches, "smooth": 4 * batches, "rectify": batches}
    assert names(copies) == {"Host to device": batches, "Device to host": batches}
    assert len({(one.parent_track, one.track) for one in kernels + copies}) == 3 * gpus
    assert all(("graph" in kernel.args) == (kernel.name == "smooth") for kernel in kernels)
    whole_report(host, run)


def test_training(host):
    run, gpus = demo(host, "training", 8)
    steps, layers, trace = 20, 4, run.trace
    kernels = trace.slices("kernel_dispatch")
    agents = {kernel.parent_track for kernel in kernels}
    assert len(agents) == gpus
    for agent in agents:
        own = [kernel for kernel in kernels if kernel.parent_track == agent]
        in_graphs = names(kernel for kernel in own if "graph" in kernel.args)
        each = steps * layers
        assert in_graphs == {"layer_forward": each, "loss_gradient": steps, "descend": each}
        backward = [kernel for kernel in own if kernel.name == "layer_backward"]
        exchanges = [kernel for kernel in own if "collective" in kernel.args]
        assert len(backward) == each
        assert [
            tuple(kernel.args[key] for key in ("collective", "seq", "ranks", "bytes"))
            for kernel in exchanges
        ] == [("ncclAllReduce", seq, gpus, 1 << 20) for seq in range(each)]
        assert all(made.end <= sent.ts for made, sent in zip(backward, exchanges, strict=True))

    phases = dict.fromkeys(["step", "load", "forward", "backward", "optimizer"], steps * gpus)
    assert names(trace.slices("marker_api")) == phases | {"set up": 1}
    assert names(trace.slices("marker_gpu"))["forward"] == steps * gpus
    assert len(whole_report(host, run)["gpus"]) == gpus


def test_mpi(host):
    run, ranks = demo(host, "mpi", 4)
    steps = 20
    assert [file.name for file in run.traces] == [f"rank-{rank}.pftrace" for rank in range(ranks)]
    whole_report(host, run)
    merged = Trace(host.tool("merge", run.folder).traces[0])
    assert names(merged.slices("kernel_dispatch")) == {"diffuse": steps * ranks}
    calls = names(merged.slices("mpi"))
    assert (calls["MPI_Sendrecv"], calls["MPI_Allreduce"]) == (2 * steps * ranks, 2 * ranks)
    assert len(merged.slices("exchange")) >= calls["MPI_Sendrecv"]


def test_dev_sql_queries_a_trace(host, pipeline):
    run, gpus = pipeline
    query = "select count(*) as n from slice where name = 'amplify'"
    assert dev(host, "sql", run.traces[0], query).stdout == f"n\n{100 * gpus}\n"


def test_dev_screenshot_draws_a_stretch(host, pipeline):
    kernel = "from slice where name = 'rectify' limit 1"
    options = ["--size", 900, 600, "--select", f"select id {kernel}"]
    options += ["--zoom", f"select ts, ts + dur as end {kernel}", "--hide", "Clock", "--no-details"]
    run = dev(host, "screenshot", pipeline[0].traces[0], "out.png", *options)
    assert struct.unpack(">II", (run.folder / "out.png").read_bytes()[16:24]) == (900, 600)
    assert "Stream 2" in run.stdout
    assert "Clock" not in run.stdout
