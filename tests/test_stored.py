"""What users stored with format version 1 still opens. The files in stored/ must never change."""

import json
import os
import tarfile
from pathlib import Path

from harness import How, Trace
from scenario import ending, left_for_recovery, recover
from tools.commands.stress import scenario_program

STORED = Path(__file__).parent / "stored"


def test_a_killed_job_is_read_and_recovered(host):
    """It is examples/training.hip on two GPUs, killed in the backward pass of its tenth step."""
    with tarfile.open(STORED / "killed-1.tar.xz") as archive:
        archive.extractall(host.folder, filter="data")
    [folder] = left_for_recovery(host)
    folder.rename(folder.with_name(folder.name.replace("-0-", f"-{os.geteuid()}-")))
    file = host.folder / "job.pftrace"
    assert json.loads(host.tool("report", "--json", file).stdout)["totals"]["kernels"] == 318

    recover(host, file)
    trace = Trace(file)
    assert ending(trace) == {"written": 1971, "lost": 0, "no_record": 10, "end": "recovered"}
    assert dict(trace.query("select category, count(*) from slice group by 1")) == {
        **{"hip_api": 1357, "rccl_api": 81, "marker_api": 101, "marker_gpu": 140},
        **{"kernel_dispatch": 332, "memory_copy": 100, "graph_replay": 38},
        **{"no_record": 4, "executing": 2, "trace_info": 3},
    }
    kernels = trace.slices("kernel_dispatch")
    assert sum(kernel.dur for kernel in kernels) == 554_400_000
    assert sum(kernel.args.get("collective") == "ncclAllReduce" for kernel in kernels) == 80
    assert len(trace.flows()) == 302


def test_a_settings_file_is_obeyed(host):
    options = ["--config", STORED / "settings-1.toml"]
    run = host.run(scenario_program(), "events", 3, how=How.RUN, options=options)
    [file] = run.folder.glob("traces/*/scenario-*.pftrace")
    assert (run.stderr, len(Trace(file).slices("marker_api"))) == ("", 3)
