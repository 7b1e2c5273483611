"""Backend `inprocess`: the SDK's own service, driven by a TraceConfig."""

import pytest

from harness import How, Trace
from harness.obedient import Obedient, counted, ending, texts
from tools.trace_processor import PROTOS

AS_TYPED = """\ufeff# It's mine: {\r
buffers: { size_kb: 32768, fill_policy: RING_BUFFER };\r
data_sources: {\r
  config { name: "rocsys" legacy_config: 'roctx;' }\r
}\r
"""


@pytest.fixture
def start(host, tmp_path):
    def start(config, backend="inprocess", **how):
        file = tmp_path / "config"
        file.write_bytes(config.encode() if isinstance(config, str) else config)
        settings = {"backend": backend, "trace_config": file, "output": "t"}
        return Obedient(host, settings=settings, **how)

    return start


def binary():
    PROTOS.activate()
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TraceConfig

    sources = [{"config": {"name": "rocsys"}}]
    return TraceConfig(buffers=[{"size_kb": 32768}], data_sources=sources).SerializeToString()


@pytest.mark.parametrize("form", ["text", "binary", "streamed"])
def test_every_event_is_recorded(start, form):
    streamed = AS_TYPED + "write_into_file: true flush_period_ms: 100 file_write_period_ms: 100"
    config = binary() if form == "binary" else {"text": AS_TYPED, "streamed": streamed}[form]
    run = start(config).send("count 20000", "sleep 300", "count 20000").process.wait()
    assert counted(run.trace) == range(40_000)
    assert (ending(run.trace)["written"], ending(run.trace)["lost"]) == (40_000, 0)
    assert run.stderr == f"rocsys-perfetto: wrote {run.traces[0]} (40000 events)\n"


def test_a_duration_ends_it_while_the_file_goes_on(start):
    program = start(AS_TYPED + "duration_ms: 1000", "inprocess,file").do("mark early")
    program.process.wait_for("wrote")
    run = program.send("mark late").process.wait()
    assert texts(Trace(run.folder / "t-inprocess.pftrace")) == ["early"]
    assert texts(Trace(run.folder / "t.pftrace")) == ["early", "late"]


def test_a_buffer_that_wraps_keeps_names_and_says_so(start):
    run = start(AS_TYPED.replace("32768", "1024")).send("count 300000").process.wait()
    assert counted(Trace(run.traces[0], check=False))[-1] == 299_999
    assert "is not whole" in run.stderr


def test_an_exec_completes_it_and_a_failed_one_starts_another(start):
    program = start(AS_TYPED, how=How.RUN)
    run = program.send("mark a", "exec ./no-program", "mark b", "exec /bin/true").process.wait()
    assert sorted(texts(Trace(file)) for file in run.traces) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (AS_TYPED.replace("legacy_config", "legacy"), "line 4:"),
        (AS_TYPED.replace("32768", '"big"'), "line 2:"),
        (AS_TYPED.replace("rocsys", "rocm"), 'name: "rocsys"'),
        (AS_TYPED.replace("name:", "target_buffer: 3 name:"), "target_buffer"),
        (b"\x12\xff\x01", "no TraceConfig"),
        ("#" * 1_000_001, "larger than 1 MB"),
    ],
    ids=["field", "value", "source", "buffer", "binary", "size"],
)
def test_a_bad_config_is_named_and_the_program_goes_on(start, config, words):
    run = start(config, "inprocess,file").send("mark a").process.wait()
    [line] = run.stderr.splitlines()
    assert "cannot be used" in line and words in line
    assert (run.status, run.stdout, run.traces) == (0, "line 1 done\n", [])
