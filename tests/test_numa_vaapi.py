"""Sources `numa` and `vaapi`, on Debian's libraries and tools."""

from harness import How, Trace
from tools.compiler import debian_toolchain
from tools.packages import Debian

DEBIAN = Debian("numa-va", ["numactl", "libnuma-dev", "vainfo", "libva-dev", "libstdc++-14-dev"])
NUMA, VAAPI = {"sources": "numa"}, {"sources": "vaapi"}


def test_numa_calls_have_their_arguments_and_results(host):
    program = host.build("host/numa.c", toolchain=debian_toolchain(DEBIAN), libs=["numa"])
    run = host.run(program, settings=NUMA)
    block = int(run.stdout)
    allocation, refused, freeing = [call for call in run.trace.slices("numa") if not call.depth][
        -3:
    ]
    assert [allocation.name, refused.name, freeing.name] == [
        "numa_alloc_onnode",
        "mbind",
        "numa_free",
    ]
    assert allocation.args.items() >= {"size": 8192, "node": 0, "result": block}.items()
    assert refused.args.items() >= {"start": block, "mode": 99, "result": -1}.items()
    assert freeing.args.items() >= {"start": block, "size": 8192}.items()


def test_numactl(host):
    command = [DEBIAN.program("numactl"), "--interleave=0", "--show"]
    untraced = host.run(*command, how=How.UNTRACED, status=None)
    run = host.run(*command, settings=NUMA, status=untraced.status)
    calls = [call for trace in run.traces for call in Trace(trace).slices("numa")]
    assert {"numa_set_interleave_mask", "set_mempolicy"} <= {call.name for call in calls}


def test_va_calls_have_their_arguments_and_results(host):
    program = host.build("host/vaapi.c", toolchain=debian_toolchain(DEBIAN), libs=["va"])
    trace = host.run(program, settings=VAAPI).trace
    refused, created = trace.slices("vaapi", "vaCreateBuffer")
    assert (refused.args["result"], refused.args.get("buf_id")) == (3, None)
    assert created.args.items() >= {"size": 100, "result": 0, "buf_id": 307}.items()
    [put] = trace.slices("vaapi", "vaPutImage")
    assert put.args.items() >= {"src_x": -3, "dest_x": 7, "dest_height": 10, "result": 16}.items()


def test_vainfo(host):
    command = [DEBIAN.program("vainfo"), "--display", "drm", "--device", "/dev/null"]
    untraced = host.run(*command, how=How.UNTRACED, status=None)
    run = host.run(*command, settings=VAAPI, status=untraced.status)
    assert run.stdout == untraced.stdout
    [display] = run.trace.slices("vaapi", "vaGetDisplayDRM")
    assert (display.args["fd"], display.args["result"]) == (3, 0)
