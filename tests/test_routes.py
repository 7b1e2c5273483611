"""Which route a process takes, and what the user hears when another tool is in the way."""

import shutil

import pytest

from harness.sdk import route_of, stand_in
from test_doctor import doctor

AUTO = {"route": "auto"}


def run_one_kernel(machine, **options):
    run = machine.run(machine.build("odd_calls.hip"), "plain", **options)
    assert [kernel.name for kernel in run.trace.slices("kernel_dispatch")] == ["work"]
    return run


@pytest.mark.parametrize(
    ("version", "neighbour", "route"),
    [
        ("1.0.0", None, "direct"),
        ("1.0.0", "libroctracer64.so.4", "rocprofiler"),
        ("0.6.0", "libroctracer64.so.4", "direct"),
    ],
)
def test_auto_takes_the_sdk_only_where_it_must(machine, tmp_path, version, neighbour, route):
    machine = stand_in(machine, version, sdk="librocprofiler-sdk.so")
    nothing = machine.build("nothing.c", shared=True)
    env = {"LD_PRELOAD": shutil.copy(nothing, tmp_path / neighbour)} if neighbour else {}
    run = run_one_kernel(machine, settings=AUTO, env=env)
    assert route_of(run) == route
    assert len(run.stderr.splitlines()) == 1


def test_auto_joins_the_sdk_under_another_tool(machine):
    env = {"ROCP_TOOL_LIBRARIES": "libtool.so"}
    assert route_of(run_one_kernel(stand_in(machine), settings=AUTO, env=env)) == "rocprofiler"


def test_auto_takes_the_sdk_for_a_hip_of_unknown_layout(machine):
    run = run_one_kernel(stand_in(machine), settings=AUTO, env={"STAND_IN_NEWER_HIP": "1"})
    assert route_of(run) == "rocprofiler"
    assert len(run.trace.flows()) == 1


@pytest.mark.parametrize(
    ("layout", "env", "cause"),
    [
        ({"sdk": None}, {}, "there is no librocprofiler-sdk beside"),
        ({"version": "2.0.0"}, {}, "rocprofiler-sdk 2.0.0 is not known"),
        ({"version": "0.3.0"}, {}, "rocprofiler-sdk 0.3.0 is not known"),
        ({}, {"STAND_IN_LOCKED": "1"}, "another tool has started rocprofiler-sdk"),
    ],
)
def test_without_a_usable_sdk_the_route_is_direct(machine, layout, env, cause):
    run = run_one_kernel(stand_in(machine, **layout), env=env)
    assert route_of(run) == "direct"
    assert f"route rocprofiler is not available: {cause}" in run.stderr


def test_a_hip_without_register_is_traced_directly(machine):
    machine = machine.on("6.3").simulated()
    run = run_one_kernel(machine, settings={"route": "rocprofiler"})
    assert route_of(run) == "direct"
    assert "was built without rocprofiler-register; taking route direct" in run.stderr

    report = doctor(machine, machine.build("odd_calls.hip"), ROCSYS_PERFETTO_ROUTE="rocprofiler")
    assert report["Route"] == ["direct, into HIP 6.3"]
    assert "was built without rocprofiler-register" in report["Unavailable"][0]


def test_doctor_names_the_sdk(machine):
    machine = stand_in(machine, "1.3.2")
    report = doctor(machine, machine.build("odd_calls.hip"))
    assert report["Route"] == ["rocprofiler, through rocprofiler-sdk 1.3.2"]


@pytest.mark.parametrize(("route", "grids"), [("direct", [1, 3]), ("rocprofiler", [1, 2, 3])])
def test_a_tool_that_takes_hips_callback_keeps_it(machine, route, grids):
    machine = stand_in(machine)
    run = machine.run(machine.build("takes_the_callback.hip"), settings={"route": route})
    assert run.stdout == "saw calls\n"
    assert [kernel.args["grid_x"] for kernel in run.trace.slices("kernel_dispatch")] == grids
    assert ("has taken HIP's one tracer callback" in run.stderr) == (route == "direct")
