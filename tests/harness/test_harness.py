"""The other tests are only as good as the harness is at noticing a fault."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import How, Trace
from tools import cache, rocm
from tools.project import ROOT
from tools.trace_processor import PROTOS, TraceError


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path)


def write_trace(path, *events):
    PROTOS.activate()
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace as Packets

    tracks = [{"uuid": 1, "name": "GPU 1"}, {"uuid": 2, "parent_uuid": 1, "name": "Stream 0"}]
    packets = [{"track_descriptor": track} for track in tracks]
    packets += [{"timestamp": ts, "track_event": event} for ts, event in events]
    packets = [{"trusted_packet_sequence_id": 1, **packet} for packet in packets]
    path.write_bytes(Packets(packet=packets).SerializeToString())
    return path


def test_a_cache_entry_is_filled_once_however_many_ask(private_cache):
    fills = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: cache.cached("entry", 1, fills.append), range(32)))
    assert fills == list(folders)


def test_a_half_filled_cache_entry_is_started_afresh(private_cache):
    def fail(folder):
        (folder / "half").touch()
        raise InterruptedError

    with pytest.raises(InterruptedError):
        cache.cached("entry", 1, fail)
    folder = cache.cached("entry", 1, lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


def test_a_program_is_rebuilt_when_its_header_changes(private_cache, host, tmp_path):
    source = tmp_path / "answer.c"
    source.write_text('#include "answer.h"\nint main(void) { return ANSWER; }\n')
    for answer in (3, 4):
        source.with_suffix(".h").write_text(f"#define ANSWER {answer}\n")
        assert host.run(host.build(source), how=How.UNTRACED, status=None).status == answer


def test_a_hang_and_a_wrong_status_fail_the_test(host):
    with pytest.raises(AssertionError, match="still running"):
        host.run("sleep", 600, how=How.UNTRACED, timeout=0.1)
    with pytest.raises(AssertionError, match="status 1, not 0"):
        host.run("false", how=How.UNTRACED)


def test_a_started_program_can_be_spoken_to_and_killed(host):
    process = host.start("cat", how=How.UNTRACED)
    process.write("ready\n")
    process.wait_for("ready")
    process.signal(signal.SIGKILL)
    assert process.wait().status == -signal.SIGKILL


def test_queries_give_typed_rows_and_slices_their_arguments(tmp_path):
    arguments = [{"name": "bytes", "uint_value": 1 << 40}, {"name": "symbol", "string_value": "é"}]
    begin = {"type": "TYPE_SLICE_BEGIN", "name": "it's", "debug_annotations": arguments}
    end = {"type": "TYPE_SLICE_END"}
    events = [(10, {"track_uuid": 2, **begin}), (30, {"track_uuid": 2, **end})]
    trace = Trace(write_trace(tmp_path / "one.pftrace", *events))

    [only] = trace.slices(name="it's")
    assert (only.ts, only.end, only.track, only.parent_track) == (10, 30, "Stream 0", "GPU 1")
    assert only.args == {"bytes": 1 << 40, "symbol": "é"}
    with pytest.raises(TraceError, match="no such column"):
        trace.query("select absent")
    assert trace.row("select -1, 2.5, '', null, x'00ff'") == (-1, 2.5, "", None, b"\x00\xff")
    counting = "with recursive n(i) as (select 0 union all select i + 1 from n limit 60000)"
    assert trace.column(f"{counting} select i from n") == list(range(60000))


def test_a_rejected_event_fails_the_test(tmp_path):
    stray = {"type": "TYPE_COUNTER", "track_uuid": 99, "counter_value": 1}
    with pytest.raises(AssertionError, match="finds fault"):
        Trace(write_trace(tmp_path / "stray.pftrace", (10, stray)))


def test_gpus_are_named_from_the_drivers_topology(tmp_path):
    for node, version in enumerate([0, 90010, 90010, 90402, 100300]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"gfx_target_version {version}\n")
    assert rocm.gpu_architectures(tmp_path) == ["gfx1030", "gfx90a", "gfx942"]


def test_dev_lists_its_commands_when_given_a_wrong_one(host):
    run = host.run(sys.executable, ROOT / "dev", "tset", how=How.UNTRACED, status=2)
    assert "there is no command 'tset'" in run.stderr
    assert "  demo " in run.stderr
