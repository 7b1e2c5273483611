"""Thread trace, against a stand-in for rocprofiler-sdk."""

from pathlib import Path

import pytest

from harness import Trace
from harness.sdk import code_object, play

FIRST = {"sources": "+att", "kernel_filter": "first"}


def named_files(trace):
    return [kernel.args.get("thread_trace") for kernel in trace.slices("kernel_dispatch")]


@pytest.mark.parametrize("version", ["1.0.0", "1.3.2"])
def test_chosen_dispatches_are_saved_with_their_code(machine, version):
    run = play(
        machine, "second,1,0 first,1,0 first,2,0 first,1,0", version, att_dispatches=2, **FIRST
    )
    [trace] = run.traces
    folder = trace.with_name(f"{trace.stem}-att")
    expected = {
        "7001_shader_engine_0_2.att": b"waves of dispatch 2",
        "7002_shader_engine_0_3.att": b"waves of dispatch 3",
        "gfx90a_code_object_id_1.out": code_object(machine).read_bytes(),
        "gfx90a_code_object_id_2.out": code_object(machine).read_bytes(),
    }
    expected = {str(folder / f"{run.pid}_{name}"): data for name, data in expected.items()}
    assert {str(file): file.read_bytes() for file in folder.iterdir()} == expected
    assert named_files(run.trace) == [None, *list(expected)[:2], None]


def test_an_earlier_capture_is_left_alone(machine, tmp_path):
    earlier = tmp_path / "job-att" / "earlier.att"
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    play(machine, "first,1,0", output=tmp_path / "job", **FIRST)
    [file] = named_files(Trace(tmp_path / "job.pftrace"))
    assert Path(file).parent == tmp_path / "job-att-2"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_capture_that_cannot_be_saved_is_told(machine, tmp_path):
    # The trace's path is within the system's limit, and those of the capture are not.
    folder = Path((str(tmp_path) + f"/{'x' * 200}" * 21)[:4070])
    run = play(machine, "first,1,0", output=folder / "job", **FIRST)
    assert "cannot save a thread trace beside" in run.stderr
    assert named_files(Trace(folder / "job.pftrace")) == [None]


def test_an_old_sdk_is_named_as_the_reason(machine):
    run = play(machine, "first,1,0", "0.6.0", **FIRST)
    assert "source att is off: it needs rocprofiler-sdk 1.0, and this is 0.6.0" in run.stderr
    assert named_files(run.trace) == [None]
