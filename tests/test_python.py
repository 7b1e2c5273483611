"""The Python module, with the binaries of target/release."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from harness import PROGRAMS, How
from harness.trace import Trace
from tools.distribution import wheel
from tools.distribution.binaries import Binaries
from tools.project import RELEASE, ROOT


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return {"PYTHONPATH": wheel.module(Binaries(RELEASE), tmp_path_factory.mktemp("site"))}


@pytest.fixture
def python(host, site):
    def run(code, how=How.UNTRACED):
        code = f"import rocsys_perfetto as rp\n{dedent(code)}"
        return host.run(sys.executable, "-X", "dev", "-c", code, how=how, env=site)

    return run


def nesting(trace):
    return [(one.name, one.depth) for one in trace.slices("marker_api") if one.tid]


@pytest.mark.parametrize("how", How)
def test_its_events_and_rocms_are_in_one_trace(machine, site, how):
    machine = machine.simulated().on("6.3")
    hip = machine.stack.libraries / "libamdhip64.so"
    run = machine.run(sys.executable, PROGRAMS / "python_hip.py", hip, how=how, env=site)
    assert [Path(run.stdout.strip())] == run.traces
    assert (run.traces[0].name == "python.pftrace") == (how is How.UNTRACED)
    assert nesting(run.trace) == [("fill", 0)]
    calls = [(call.name, call.depth) for call in run.trace.slices("hip_api", "hip*")]
    assert calls == [("hipMalloc", 1), ("hipMemset", 1), ("hipDeviceSynchronize", 1)]
    assert [fill.args["bytes"] for fill in run.trace.slices("memory_copy", "Fill")] == [4096]
    assert [row.value for row in run.trace.counter("Filled")] == [4096]


def test_under_run_events_need_no_start(python):
    assert nesting(python("rp.mark('joined')", How.RUN).trace) == [("joined", 0)]


def test_with_no_trace_events_do_nothing(python):
    run = python("""
        with rp.range("nothing"):
            rp.mark("nothing")
            rp.Counter("Nothing").set(1)
        assert not rp.is_recording()
    """)
    assert (run.stderr, list(run.folder.iterdir())) == ("", [])


def test_ranges_nest_through_recursion_and_exceptions(python):
    run = python("""
        @rp.range("level")
        def descend(depth, *, error):
            "Its text."
            return descend(depth - 1, error=error) if depth else 1 / (not error)

        assert (descend.__name__, descend.__doc__) == ("descend", "Its text.")
        with rp.range("before the trace"):
            rp.start()
            assert descend(1, error=False) == 1
        try:
            descend(0, error=True)
        except ZeroDivisionError:
            rp.push("caught")
            rp.mark("inside")
            rp.pop()
        rp.pop()
        rp.mark("after")
    """)
    expected = [("level", 0), ("level", 1), ("level", 0), ("caught", 0), ("inside", 1)]
    assert nesting(run.trace) == [*expected, ("after", 0)]


def test_threads_share_a_range_and_flows_join_them(python):
    run = python("""
        import threading
        shared, all_inside = rp.range("shared"), threading.Barrier(4)

        def work(number):
            with shared:
                all_inside.wait()
                rp.flow_end("take", number)

        rp.start()
        for number in range(4):
            rp.flow("give", number)
            threading.Thread(target=work, args=[number]).start()
    """)
    ranges = run.trace.slices("marker_api", "shared")
    assert len({one.tid for one in ranges}) == 4 and all(one.dur > 0 for one in ranges)
    assert len(run.trace.flows()) == 4


def test_a_pause_leaves_out_its_events(python):
    run = python("""
        rp.start(paused=True)
        with rp.range("begun in a pause"):
            rp.resume()
            assert rp.is_recording()
            with rp.range("kept"):
                rp.pause()
                rp.mark("paused")
                rp.resume()
            rp.mark("last")
    """)
    assert nesting(run.trace) == [("kept", 0), ("last", 0)]


def test_any_text_is_harmless(python):
    run = python(r"""
        rp.start()
        for text in ["cut\0off", "lone \ud800", "größe 🚀", "x" * 1_000_000]:
            with rp.range(text):
                rp.mark(text)
            rp.Counter(text, text).set(1)
    """)
    names = [name for name, _ in nesting(run.trace)]
    cut, lone, whole, long = names[::2]
    assert names[1::2] == names[::2]
    assert (cut, lone.rstrip("\ufffd"), whole, long[:99]) == ("cut", "lone ", "größe 🚀", "x" * 99)
    assert len(run.trace.counter("cut")) == len(run.trace.counter("lone *")) == 1


def test_mistakes_are_exceptions_and_spoil_nothing(python):
    run = python(r"""
        import pathlib

        def fails(kind, words, call, *arguments, **settings):
            try:
                call(*arguments, **settings)
            except kind as error:
                assert words in str(error), error
            else:
                raise AssertionError(words)

        async def coroutine(): ...

        fails(rp.WrongState, "no trace is running", rp.stop)
        fails(rp.WrongState, "no trace is running", rp.snapshot)
        fails(rp.BadSetting, "kernel", rp.start, sources="kernal")
        fails(rp.BadSetting, "NUL", rp.start, output="a\0b")
        fails(rp.BadSetting, "UTF-8", rp.start, output="\udc80")
        fails(rp.Failed, "cannot write /dev/null/trace", rp.start, output="/dev/null/trace")
        for name in ["one", "two"]:
            rp.start(output=pathlib.Path(name), sources=["hip", "kernel"], delay=None)
            fails(rp.Error, "running already", rp.start)
            fails(TypeError, "str", rp.range, 5)
            fails(TypeError, "str", rp.Counter("Level").set, "high")
            fails(TypeError, "cannot span", rp.range("async"), coroutine)
            rp.mark(name)
            assert rp.snapshot() == rp.stop() == pathlib.Path(f"{name}.pftrace").resolve()
    """)
    assert [nesting(Trace(file)) for file in run.traces] == [[("one", 0)], [("two", 0)]]


def test_the_manuals_example_runs(python):
    manual = (ROOT / "docs" / "embedding.md").read_text()
    trace = python(manual.partition("```python\n")[2].partition("```")[0]).trace
    assert nesting(trace) == [("step", 0), ("forward", 1), ("batch is ready", 2)] * 3
    assert [row.value for row in trace.counter("Loss")] == [1, 1 / 2, 1 / 3]
