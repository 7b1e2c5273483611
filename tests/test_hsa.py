"""HSA calls, work that is submitted without HIP, and the kernel that runs when a process dies."""

import signal
import time
from collections import Counter

import pytest

from harness import How, Trace
from tools.rocm import TRIXIE

OPENMP = TRIXIE.plus("rocm-openmp", ["libomp-19-dev"])
KERNELS = 316
COPIES = [
    ("Host to device", 100_000),
    ("Device to host", 90_000),
    ("Host to device", 256 * 16 * 2),
    *(("Host to device", size) for size in (70_001, 70_002, 70_003)),
]
WITH_CALLS = {"sources": "+hsa"}
CODE_OBJECT_ONLY = [
    "--cuda-device-only",
    "--no-gpu-bundle-output",
    "-Wno-unused-command-line-argument",
]


def command(machine, steps):
    code_object = machine.on("6.3").build("hsa_kernels.hip", flags=CODE_OBJECT_ONLY)
    with_hip = "hip" in steps
    program = machine.build(
        "hsa_dispatch.cpp",
        flags=["-DWITH_HIP"] * with_hip,
        libs=["hsa-runtime64", machine.build("hsa_pause.c", shared=True)] + ["amdhip64"] * with_hip,
        toolchain=machine.stack.toolchain(),
    )
    return [program, code_object, *steps.split()]


def programs_kernels(run):
    return [work for work in run.log("kernel") if not work.name.startswith("__")]


def assert_same_times(traced, logged):
    assert len(traced) == len(logged)
    for ours, truth in zip(traced, logged, strict=True):
        assert abs(ours.ts - truth.begin) < 1000
        assert abs(ours.end - truth.end) < 1000


def test_kernels_and_copies_match_the_driver_across_a_restart(each_stack):
    machine = each_stack.simulated()
    steps = command(machine, "start kernels copies fork stop start copies kernels")
    run = machine.run(*steps, settings={"quiet": "on"})
    assert run.stderr == machine.run(*steps, how=How.UNTRACED).stderr
    [trace] = [Trace(path) for path in run.traces if f"-{run.pid}." in path.name]

    kernels, logged = trace.slices("kernel_dispatch"), programs_kernels(run)
    assert len(kernels) == 2 * KERNELS
    assert_same_times(kernels, logged)
    for kernel, truth in zip(kernels, logged, strict=True):
        assert (kernel.name, kernel.track, kernel.args["agent"]) == (truth.name, "Queue 0", 2)
        assert [kernel.args[f"grid_{axis}"] for axis in "xyz"] == truth.grid == [640, 12, 10]
        assert [kernel.args[f"workgroup_{axis}"] for axis in "xyz"] == truth.workgroup
        assert kernel.args["lds"] == (1024 + 512 if kernel.name == "tiled" else 0)
        assert kernel.args["arch_vgpr"] > 0

    copies = trace.slices("memory_copy")
    assert [(copy.name, copy.args["bytes"]) for copy in copies] == 2 * COPIES
    sizes = {size for _, size in COPIES}
    assert_same_times(copies, [work for work in run.log() if work.bytes in sizes])
    for copy in copies:
        ends = (0, 2) if copy.name == "Host to device" else (2, 0)
        assert (copy.track, copy.args["src_agent"], copy.args["dst_agent"]) == ("Queue 1", *ends)
    assert not trace.slices("no_record")
    assert not trace.slices("hsa_api")


def test_hip_and_hsa_in_one_process_time_everything_once(each_stack):
    machine = each_stack.simulated()
    run = machine.run(*command(machine, "start hip kernels copies"), settings=WITH_CALLS)
    kernels = run.trace.slices("kernel_dispatch")
    assert_same_times(kernels, programs_kernels(run))
    assert Counter(kernel.track for kernel in kernels) == {"Stream 0": 3, "Queue 0": KERNELS}
    copies = [(copy.name, copy.args["bytes"]) for copy in run.trace.slices("memory_copy")]
    assert copies == [("Host to device", 8 << 20), *COPIES]
    assert "hipMalloc" in run.trace.column("""
        select parent.name from slice call join slice parent on parent.id = call.parent_id
        where call.name = 'hsa_amd_memory_pool_allocate'
    """)


def test_calls_have_arguments_results_and_flows(machine):
    run = machine.run(*command(machine, "start kernels copies stop " * 2), settings=WITH_CALLS)
    calls = run.trace.slices("hsa_api")
    named = {call.name: call.args for call in reversed(calls)}
    counts = Counter(call.name for call in calls)
    assert (calls[0].name, calls[-1].name) == ("hsa_init", "hsa_shut_down")
    assert (counts["hsa_init"], counts["hsa_shut_down"], named["hsa_init"]["result"]) == (2, 2, 0)
    assert named["hsa_queue_create"]["size"] == 64
    assert named["hsa_executable_get_symbol_by_name"]["symbol_name"] == "tiled.kd"
    assert named["hsa_amd_agent_iterate_memory_pools"]["result"] == 1
    assert named["hsa_amd_memory_async_copy_on_engine"]["engine_id"] == 2
    assert "result" not in named["hsa_signal_store_relaxed"]

    only_the_tracers = {
        "hsa_amd_signal_create",
        "hsa_amd_queue_intercept_create",
        "hsa_amd_profiling_get_dispatch_time",
        "hsa_executable_iterate_symbols",
    }
    assert not only_the_tracers & counts.keys()

    by_id = {call.id: call for call in calls}
    callers = {work: by_id[call] for call, work in run.trace.flows()}
    kernels, copies = run.trace.slices("kernel_dispatch"), run.trace.slices("memory_copy")
    assert len(callers) == len(kernels + copies) == 2 * (KERNELS + len(COPIES))
    assert all(callers[one.id].args["corr_id"] == one.args["corr_id"] for one in kernels + copies)
    assert all("async_copy" in callers[copy.id].name for copy in copies)
    assert {callers[kernel.id].name for kernel in kernels} == {
        "hsa_signal_store_screlease",
        "hsa_kernel_dispatch_packet",
    }


def test_the_program_still_reads_its_kernels_own_times(machine):
    machine = machine.simulated()
    run = machine.run(*command(machine, "start own_times"))
    [truth] = programs_kernels(run)
    times = [int(word) for word in run.stdout.split()]
    assert times == pytest.approx([truth.begin, truth.end], abs=1000)


@pytest.mark.parametrize(("off", "counts"), [("kernel", [0, len(COPIES)]), ("copy", [KERNELS, 0])])
def test_kernels_and_copies_are_sources_of_their_own(machine, off, counts):
    run = machine.run(*command(machine, "start kernels copies"), settings={"sources": f"-{off}"})
    assert [len(run.trace.slices(kind)) for kind in ("kernel_dispatch", "memory_copy")] == counts


def test_a_pause_leaves_out_calls_and_work(machine):
    steps = "start kernels pause kernels copies resume copies"
    trace = machine.run(*command(machine, steps), settings=WITH_CALLS).trace
    assert len(trace.slices("kernel_dispatch")) == KERNELS
    assert len(trace.slices("memory_copy")) == len(COPIES)
    assert len(trace.slices("hsa_api", "hsa_amd_memory_async_copy_rect")) == 1
    assert not trace.slices("no_record")


def test_memory_stays_flat(machine):
    machine = machine.simulated(kernel_ns=0)
    run = machine.run(*command(machine, "start many many"))
    resident = [int(word) for word in run.stdout.split()]
    assert resident[-1] - resident[1] < 4 << 20
    kernels = run.trace.value("select count() from slice where category = 'kernel_dispatch'")
    assert kernels == 200_000


def test_rocminfo_prints_what_it_prints_untraced(machine):
    machine = machine.on("5.7").simulated()
    rocminfo = machine.stack.prefix / "bin" / "rocminfo"
    run = machine.run(rocminfo, settings=WITH_CALLS)
    assert run.stdout == machine.run(rocminfo, how=How.UNTRACED).stdout
    assert "gfx90a" in run.stdout
    assert {call.depth for call in run.trace.slices("hsa_api", "hsa_agent_get_info")} == {1}


def test_openmp_offload(machine):
    machine = machine.on(OPENMP).simulated()
    llvm = OPENMP.prefix / "lib" / "llvm-19" / "lib"
    flags = [
        *("-fopenmp", "--offload-arch=gfx90a", f"--libomptarget-amdgpu-bc-path={llvm}"),
        *(f"-L{llvm}", f"-Wl,-rpath,{llvm}"),
        *OPENMP.toolchain().hip_flags,
    ]
    program = machine.build("openmp_offload.c", flags=flags, toolchain=OPENMP.toolchain())
    run = machine.run(program, env={"OMP_TARGET_OFFLOAD": "mandatory"})
    assert run.stdout == "done\n"

    kernels = run.trace.slices("kernel_dispatch")
    logged = [work for work in run.log("kernel") if work.name.startswith("__omp_offloading")]
    assert [kernel.args["symbol"] for kernel in kernels] == [work.name for work in logged]
    assert_same_times(kernels, logged)
    copies = [copy for copy in run.trace.slices("memory_copy") if copy.args["bytes"] == 4 << 20]
    assert [copy.name for copy in copies] == 3 * ["Host to device", "Device to host"]
    assert_same_times(copies, [work for work in run.log() if work.bytes == 4 << 20])
    assert (len(kernels), run.trace.slices("no_record")) == (3, [])


def killed(machine, steps, finished):
    process = machine.start(*command(machine, f"{steps} idle"))
    process.wait_for("idle")
    log = process.log_file(process.folder.parent)
    process.wait_for(lambda: log.read_text().count('"plain"') >= finished)
    time.sleep(0.5)  # Many looks at the queues.
    process.signal(signal.SIGKILL)
    run = process.wait()
    machine.tool("recover", *run.traces)
    return run.trace


@pytest.mark.parametrize("steps", ["hip_hang", "start hang"])
def test_only_the_hung_kernel_is_executing(each_stack, steps):
    trace = killed(each_stack.simulated(), steps, finished=100)
    assert [(one.name, one.dur) for one in trace.slices("executing")] == [("sim_ns", -1)]
    assert len(trace.slices("kernel_dispatch", "plain") + trace.slices("no_record", "plain")) == 100


def test_a_kernel_behind_a_barrier_is_not_executing(machine):
    trace = killed(machine.simulated(), "start kernels block", finished=KERNELS - 5)
    assert not trace.slices("executing")
    assert len(trace.slices("kernel_dispatch")) == KERNELS
    assert len(trace.slices("no_record")) == 1
