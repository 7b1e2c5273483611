"""Sources `sample` and `callchain`, from the kernel's samples to the UI's flame graph."""

import json
from collections import Counter

import pytest

from harness import Trace, open_ui
from tools.project import ROOT

STACKS = ROOT / "crates/stacks/tests/c"
SAMPLE = {"sources": "sample"}


@pytest.fixture
def program(host):
    return host.build(STACKS / "program.c", flags=["-fomit-frame-pointer"])


@pytest.fixture
def sampled(host):
    stand_in = host.build("host/pause_stand_in.c", shared=True)
    return host.build("host/sampled.cpp", flags=[f"-I{STACKS}"], libs=[stand_in])


@pytest.fixture(params=["perf", "timers"])
def either_way(request, host):
    """Runs a command with perf events, and where they are denied."""

    def run(*command, settings=SAMPLE):
        if request.param == "perf":
            return host.run(*command, settings=settings)
        launcher = host.build("host/without_perf.c")
        run = host.run(launcher, *command, settings=settings, env={"ROCSYS_PERFETTO": "0"})
        assert run.stderr.count("sampled by CPU-time timers") == 1
        return run

    return run


def stacks(trace):
    """How many samples each stack has. A stack is a tuple of names, root first."""
    callsites = {None: ()}
    for callsite, parent, name in trace.query("""
        select c.id, c.parent_id, f.name from stack_profile_callsite c
        join stack_profile_frame f on f.id = c.frame_id order by c.depth
    """):
        callsites[callsite] = (*callsites[parent], name)
    return Counter(map(callsites.get, trace.column("select callsite_id from perf_sample")))


def under(name, counts):
    return sum(count for stack, count in counts.items() if name in stack)


def about(milliseconds):
    return pytest.approx(milliseconds, rel=0.3)


def test_hot_functions_have_their_shares_and_whole_stacks(either_way, program):
    run = either_way(program, "hot")
    counts = stacks(run.trace)
    # The program exits straight after `light`.
    assert (under("heavy", counts), under("light", counts)) == (about(300), about(100))
    for leaf, depth in (("heavy", 200), ("light", 3)):
        shapes = {(stack[0], stack.count("descend")) for stack in counts if leaf in stack}
        assert shapes == {("_start", depth)}
    began, ended = map(int, run.stdout.split())
    within = f"select count(*) from perf_sample where ts between {began} and {ended}"
    assert run.trace.value(within) == about(400)
    assert run.trace.query("""
        select distinct m.name, length(build_id) as digits from stack_profile_frame f
        join stack_profile_mapping m on m.id = f.mapping where f.name = 'heavy'
    """) == [(str(program), 40)]
    assert run.trace.counter("Thread CPU time")[-1].value == about(0.4)


def test_a_cut_stack_says_so(host, program):
    run = host.run(program, "too_deep", settings=SAMPLE | {"sample_frequency": 500})
    counts = stacks(run.trace)
    assert {stack[0] for stack in counts if "light" in stack} == {"[stack cut]"}
    assert under("light", counts) == about(50)


def test_each_thread_has_its_name_and_counters(host, program):
    trace = host.run(program, "threads", settings=SAMPLE).trace
    samples = trace.query("""
        select name, count(*) as samples from perf_sample join thread using (utid)
        where name != 'program' group by utid having samples > 5
    """)
    assert samples == [("a (b) c", about(100))] * 3
    totals = ["CPU time", "context switches", "page faults", "peak memory"]
    assert trace.query("""
        select track.name, count(*) as threads from thread_counter_track track
        join thread using (utid) where thread.name = 'a (b) c' group by 1 order by 1
    """) == [(f"Thread {total}", 3) for total in totals]


def test_our_hooks_are_no_callers(host, program):
    counts = stacks(host.run(program, "threads", settings={"sources": "sample,pthread"}).trace)
    callers = {name for stack in counts if "light" in stack for name in stack}
    assert "named" in callers
    assert not [name for name in callers if "rocsys" in name]


def test_wall_time_shows_waits_at_their_length(host, program):
    run = host.run(program, "waits", settings=SAMPLE | {"sample_clock": "wall"})
    waiting = {stack: n for stack, n in stacks(run.trace).items() if stack[-1] == "[waiting]"}
    assert under("wait_plainly", waiting) == about(300)
    assert under("wait_with_frame_pointer", waiting) == about(300)


def test_an_events_samples_have_a_root_of_their_own(host, program):
    settings = {"callchain_event": "page-faults", "callchain_period": 100}
    counts = stacks(host.run(program, "touch", settings=settings | {"sources": "callchain"}).trace)
    assert under("touch", counts) == about(20)
    assert {stack[0] for stack in counts} == {"[page-faults]"}


def test_an_unknown_event_is_named_and_the_rest_goes_on(host, program):
    settings = {"sources": "sample,callchain", "callchain_event": "cycels"}
    run = host.run(program, "handler", settings=settings)
    assert "source callchain is off: there is no perf event `cycels`" in run.stderr
    assert under("on_signal", stacks(run.trace)) == about(100)


def test_all_sources_wait_for_a_first_event(host, program):
    run = host.run(program, "threads", settings={"sources": "all"})
    assert (run.traces, run.stderr) == ([], "")


def test_a_forked_child_samples_into_its_own_trace(host, sampled):
    run = host.run(sampled, "forks", settings=SAMPLE)
    assert {trace.name.split("-")[0] for trace in run.traces} == {"sampled"}
    counts = [stacks(Trace(trace)) for trace in run.traces]
    shares = sorted([under(name, one) for name in ("before", "during", "after")] for one in counts)
    assert shares == [[0, about(100), 0], [about(100), 0, about(100)]]


def test_a_pause_has_no_samples_and_no_signals(either_way, sampled):
    counts = stacks(either_way(sampled, "pauses", settings={"sources": "sample,roctx"}).trace)
    shares = [under(name, counts) for name in ("before", "during", "after")]
    assert shares == [about(100), 0, about(100)]


def test_no_system_call_is_interrupted(either_way, program):
    assert stacks(either_way(program, "system_calls").trace).total() > 50


def test_loading_and_throwing_go_on(either_way, sampled):
    counts = stacks(either_way(sampled, "loads").trace)
    assert under("__cxa_throw", counts) > 0


def test_the_ui_has_tracks_of_call_stacks(host, program):
    run = host.run(program, "handler", settings=SAMPLE)
    with open_ui(run.traces[0]) as ui:
        assert "callstacks" in str(ui.tracks().find("program")).lower()


def test_the_offline_commands_keep_samples(host, program):
    run = host.run(program, "hot", settings=SAMPLE)
    counts = stacks(run.trace)
    merged = host.tool("merge", run.traces[0], "-o", "merged.pftrace").trace
    cut = host.tool("cut", run.traces[0], "--category", "sample", "-o", "cut.pftrace").trace
    assert stacks(merged) == stacks(cut) == counts
    threads = "select tid, count(*) from perf_sample join thread using (utid) group by 1"
    assert merged.query(threads) == run.trace.query(threads)

    leaves = Counter()
    for stack, count in counts.items():
        leaves[stack[-1] or ""] += count
    report = json.loads(host.tool("report", "--json", run.traces[0]).stdout)
    assert {row["name"]: row["samples"] for row in report["hot_functions"]} == leaves
