"""What the tests of report, merge, cut and convert share."""

import json

from harness.machine import PROGRAMS, How
from harness.trace import Trace
from tools.loopback import SIMULATED_RCCL_ENV
from tools.project import COMMAND

HOSTILE = ['=cmd|"/c calc"!A1', "\x1b]0;title\x07\x1b[2J", 'two\nlines, "quoted" \\ \u202e 日本']


def habits_program(machine):
    roctx = machine.build("roctx/rocprofiler-sdk-roctx.c", shared=True)
    return machine.build(PROGRAMS / "habits.hip", libs=[roctx])


def habits(machine, *arguments, **options):
    [path] = machine.run(habits_program(machine), *arguments, **options).traces
    return path


def rccl(machine, scenario):
    debian = machine.on("5.7").simulated(cpus=2, kernel_ns=50_000)
    roctx = debian.build("roctx/rocprofiler-sdk-roctx.c", shared=True)
    program = debian.build("rccl/scenarios.hip", libs=["rccl", roctx])
    return debian.run(program, scenario, env=SIMULATED_RCCL_ENV)


def report(host, *arguments):
    return json.loads(host.tool("report", "--json", *arguments).stdout)


def rewritten(host, *arguments):
    """The output of `merge` or `cut`, loaded and checked."""
    return Trace(host.tool(*arguments).traces[0])


def limited(host, limits, *arguments, status=0):
    """Runs the command after a line of shell, such as `ulimit`."""
    script = f'{limits}; exec "$@"'
    return host.run("sh", "-c", script, "sh", COMMAND, *arguments, how=How.UNTRACED, status=status)


def essence(slices):
    """What a rewritten trace must keep of each slice."""
    kept = (one for one in slices if one.category != "trace_info")
    return sorted(
        (one.ts, one.dur, one.category, one.name, one.track or "", sorted(one.args.items()))
        for one in kept
    )


def flow_times(trace):
    return sorted(
        trace.query("""
            select a.ts as source, b.ts as target from flow
            join slice a on a.id = slice_out join slice b on b.id = slice_in""")
    )
