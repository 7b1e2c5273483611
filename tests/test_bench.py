"""The benchmarks run, and judge rightly. No time is asserted."""

import json
import math
from dataclasses import replace

import pytest

from harness.trace import Trace
from tools.bench.contenders import hip, macros
from tools.bench.figures import Figure, Rule, table
from tools.bench.per_call import unstalled_added_ns
from tools.bench.rows import discover
from tools.bench.running import Bench, Round, Size, Timing
from tools.commands.bench import main
from tools.project import ToolError, output_of


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, Size.TINY)


@pytest.mark.parametrize("name", discover())
def test_each_row_measures(bench, name):
    figures = list(discover()[name].measure(bench))
    assert any(figure.rule for figure in figures)
    assert all(math.isfinite(figure.value) for figure in figures)
    assert all(figure.what in table({name: figures}) for figure in figures)


def test_the_tracer_and_the_macros_record_the_same_calls(bench):
    bench.run_whole([hip("call").traced(), macros()], Round(1000), repeats=1)
    assert not list(bench.folder.iterdir())

    replace(bench, keep=True).run_whole([hip("call").traced(), macros()], Round(1000), repeats=1)
    ours, theirs = (
        Trace(file).query(
            "select name, extract_arg(arg_set_id, 'debug.srcDevice') source,"
            " extract_arg(arg_set_id, 'debug.dstDevice') destination,"
            " (select count(*) from args where arg_set_id = slice.arg_set_id"
            "  and key glob 'debug.*') arguments"
            " from slice where category = 'hip_api' order by ts"
        )
        for file in bench.folder.glob("*/*.pftrace")
    )
    assert ours == theirs
    assert len(ours) == 1100
    assert {call.arguments for call in ours} == {5}
    assert len(set(ours)) == 8 * 7


def test_a_kept_run_can_be_repeated(bench):
    replace(bench, keep=True).run_whole([hip("call").traced()], Round(1000), repeats=1)
    [script] = bench.folder.glob("*/rerun.sh")
    assert len(output_of("sh", script).splitlines()) == 2
    assert len(list(script.parent.glob("*.pftrace"))) == 2


def test_missing_events_fail_a_row(bench):
    with pytest.raises(ToolError, match="did not write a whole trace of 1100 events"):
        bench.run_whole([hip("call").traced(sources="-hip")], Round(1000), repeats=1)


def test_events_in_a_pause_fail_a_row(bench):
    with pytest.raises(ToolError, match="wrote 1101 events, but was to record nothing"):
        bench.run_whole([hip("call").traced(events_per_call=0)], Round(1000), repeats=1)


def test_stalled_rounds_count_only_when_few_others_are_left():
    def timings(*rounds):
        return [Timing(1, cpu_ns, waits, 1, 1, 0, 0) for cpu_ns, waits in rounds]

    untraced = timings(*[(10, 0)] * 5)
    assert unstalled_added_ns(timings(*[(30, 0)] * 2, *[(90, 1)] * 3), untraced)[0] == 20
    assert unstalled_added_ns(timings((30, 0), *[(90, 1)] * 4), untraced)[0] == 80


@pytest.mark.parametrize(
    ("rule", "limit", "good", "bad"),
    [
        (Rule.TIMES_AT_MOST, 1.5, 149, 151),
        (Rule.TIMES_AT_MOST, 1.5, 1, -1),
        (Rule.TIMES_AT_LEAST, 0.85, 86, 84),
        (Rule.TIMES_UNDER, 4, 24, 26),
        (Rule.TIMES_UNDER, 4, 1, 0),
        (Rule.ADDS_UNDER, 3, 99, 104),
    ],
)
def test_verdicts(rule, limit, good, bad):
    assert Figure("", good, "ns", "baseline", 100, rule, limit).holds is True
    assert Figure("", bad, "ns", "baseline", 100, rule, limit).holds is False


def test_the_command_prints_json(capsys):
    assert main(["--no-build", "--quick", "--json", "ROCTx"]) == 0
    [figure] = json.loads(capsys.readouterr().out)
    assert (figure["row"], figure["against"], figure["target"]) == ("roctx", "floor", "at most 3 x")


def test_an_unknown_row_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["cal"])
    assert "there is no row 'cal'; the rows are call, " in capsys.readouterr().err
