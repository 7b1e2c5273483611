"""The queries, startup commands and macros of ui-configs, on real traces."""

import json
import re

import pytest

from harness import open_ui
from tools.loopback import RCCL_ENV
from tools.project import ROOT

CONFIGS = ROOT / "ui-configs"
QUERIES = {file.stem: file.read_text() for file in (CONFIGS / "sql").glob("*.sql")}
MACROS = json.loads((CONFIGS / "macros.json").read_text())
MEGABYTE = 1 << 20


@pytest.fixture
def run(machine):
    machine = machine.simulated()
    return machine.run(machine.build("query_work.hip"))


def test_the_queries_agree_with_the_slices(run):
    trace = run.trace
    kernels = trace.slices("kernel_dispatch")
    work = sorted(kernels + trace.slices("memory_copy"), key=lambda one: one.ts)

    top = {row.name.partition("(")[0]: row for row in trace.query(QUERIES["top-kernels"])}
    assert {name: row.launches for name, row in top.items()} == {"often": 3, "once": 1}
    assert top["often"].total_ns == sum(kernel.dur for kernel in kernels[:3])
    assert sum(row.percent for row in top.values()) == pytest.approx(100, abs=0.02)

    gaps = trace.query(QUERIES["idle-gaps"])
    [pause] = [gap for gap in gaps if gap.name.startswith("Idle before once")]
    assert (pause.ts, pause.ts + pause.dur) == (work[-2].end, work[-1].ts)
    assert pause.dur >= 200_000_000 and pause.agent.startswith("GPU 1")
    assert not any(one.ts < gap.ts + gap.dur and gap.ts < one.end for one in work for gap in gaps)

    calls = {call.args["corr_id"]: call for call in trace.slices("hip_api")}
    latencies = {row.id: row.dur for row in trace.query(QUERIES["launch-latency"])}
    assert latencies == {one.id: one.ts - calls[one.args["corr_id"]].ts for one in work}

    assert {row[:5] for row in trace.query(QUERIES["copies"])} == {
        ("Host to device", 0, 1, 3, 3 * MEGABYTE),
        ("Device to host", 1, 0, 1, MEGABYTE),
    }
    assert trace.query(QUERIES["collectives"]) == []


def test_collectives_are_listed_by_operation_and_size(machine):
    machine = machine.simulated().on("5.7")
    program = machine.build("simulator_rccl.hip", libs=["rccl"])
    run = machine.run(program, env=RCCL_ENV)
    [row] = run.trace.query(QUERIES["collectives"])
    assert "AllReduce" in row.collective
    assert (row.bytes, row.ranks, row.kernels) == (4096, 2, 2)


def test_the_macros_hold_the_queries_of_the_files():
    commands = [command for macro in MACROS for command in macro["run"]]
    held = {command["args"][0] for command in commands if "Regex" not in command["id"]}
    assert held == {" ".join(re.sub("--.*", "", sql).split()) for sql in QUERIES.values()}


def test_the_ui_runs_the_startup_commands_and_each_macro(run):
    commands = json.loads((CONFIGS / "startup-commands.json").read_text())
    with open_ui(run.traces[0], commands=commands) as ui:
        names = "app.trace.workspace.flatTracks.filter(t => t.{}).map(t => t.name).join()"
        assert re.search("query_work.*Agents.*GPU 1", ui.page.evaluate(names.format("expanded")))

        shown = {}
        for macro in MACROS:
            for command in macro["run"]:
                ui.command(command["id"], *command["args"])
            shown[macro["id"]] = ui.page.inner_text("body")
        assert "often" in shown["rocsys.TopKernels"]
        assert "Idle before once" in shown["rocsys.IdleGaps"]
        assert "hipLaunchKernel" in shown["rocsys.LaunchLatency"]
        assert "gb_per_s" in shown["rocsys.Copies"]
        assert "0 rows" in shown["rocsys.Collectives"]
        assert "Stream 0" in ui.page.evaluate("app.trace.workspace.pinnedTracks.map(t => t.name)")
        assert "Idle" in ui.page.evaluate("app.trace.workspace.pinnedTracks.map(t => t.name)+''")
