"""Route rocprofiler, beside rocprofv3, on the ROCm that --rocm names; else on a stand-in SDK."""

import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from tools import rocm, sdk_stand_in
from tools.bench.contenders import BENCHES, GPUS, bare_loop, floor, stand_in
from tools.bench.figures import Figure, Rule
from tools.bench.per_call import TURNS, added_ns, paced_round, unstalled_added_ns
from tools.bench.running import Bench, Contender, Round, Running
from tools.compiler import compile_program
from tools.project import Word
from tools.trace_processor import TraceProcessor

ORDER = 35
PEER_OPTIONS = [
    "--hip-runtime-trace",
    "--kernel-trace",
    "-f",
    "pftrace",
    "-d",
    ".",
    "-o",
    "p",
    "--",
]


@dataclass(frozen=True)
class Installation:
    program: Path
    preload: Sequence[Path]
    rocprofv3: Path | None

    def untraced(self, mode: str) -> Contender:
        env: Mapping[str, Word] = {"LD_PRELOAD": " ".join(map(str, self.preload))}
        return Contender(f"HIP {mode}", [self.program, mode], GPUS if mode == "call" else 1, env)

    def traced(self, mode: str, route: str = "rocprofiler") -> Contender:
        events = 1 if mode == "call" else 2
        traced = self.untraced(mode).traced(route, events, route=route)
        preload = " ".join(map(str, [traced.env["LD_PRELOAD"], *self.preload]))
        return replace(traced, env={**traced.env, "LD_PRELOAD": preload})

    def peers(self, mode: str) -> list[Contender]:
        if not self.rocprofv3:
            return []
        plain = self.untraced(mode)
        command = [self.rocprofv3, *PEER_OPTIONS, *plain.command]
        return [replace(plain, name="rocprofv3", command=command)]


def _installation(bench: Bench) -> Installation:
    stack, preload = rocm.installed_stack(), []
    if not (stack and stack.has_sdk):
        stack, preload = rocm.DEFAULT, [sdk_stand_in.install(bench.folder / "rocm")]
    program = compile_program(
        BENCHES / "hip.hip", stack.toolchain(), architectures=["gfx90a"], libs=[stand_in()]
    )
    rocprofv3 = stack.prefix / "bin" / "rocprofv3"
    return Installation(program, preload, rocprofv3 if rocprofv3.exists() else None)


def _beside_peer(what: str, unit: str, values: Sequence[float]) -> Figure:
    """The tracer's value, then rocprofv3's if there is one."""
    return Figure(what, values[0], unit, "rocprofv3", values[1] if values[1:] else None)


def _calls(bench: Bench, on: Installation) -> Iterator[Figure]:
    pair = [on.untraced("call"), on.traced("call")]
    bare, least, without, own = bench.take_turns(
        [bare_loop(), floor(), *pair], paced_round(bench), TURNS
    )
    added, note = unstalled_added_ns(own, without)
    what = "added per call"
    yield Figure(what, added, "ns", "floor", added_ns(least, bare), Rule.TIMES_AT_MOST, 1.5, note)
    # Short rounds, because rocprofv3 takes long to write each call.
    for peer in on.peers("call"):
        without, own, theirs = bench.take_turns([*pair, peer], Round(bench.calls(4000)), turns=15)
        added, by_peer = (added_ns(one, without) for one in (own, theirs))
        yield Figure(what, added, "ns", "rocprofv3", by_peer, Rule.TIMES_UNDER, 10)


def _launches(bench: Bench, on: Installation) -> Iterator[Figure]:
    tracers = [on.traced("launch", "direct"), on.traced("launch"), *on.peers("launch")]
    without, *timings = bench.take_turns([on.untraced("launch"), *tracers], Round(200), turns=30)
    direct, *others = (added_ns(own, without) for own in timings)
    yield _beside_peer("added per launch", "ns", others)
    yield Figure("added per launch", others[0], "ns", "route direct", direct)


def _memory(bench: Bench, on: Installation) -> Iterator[Figure]:
    calls = bench.calls(250_000, quick=100_000)
    with bench.start(on.traced("call")) as running:
        running.run(Round(calls, threads=8))
        early = running.peak_mib()
        running.run(Round(5 * calls, threads=8))
        late = running.peak_mib()
    yield Figure("peak, 8 threads", late, "MiB", "a sixth of the way", early, Rule.ADDS_UNDER, 1)


def _whole_runs(bench: Bench, on: Installation) -> Iterator[Figure]:
    round = Round(bench.calls(200_000, quick=50_000), jitter_ns=4000)
    peaks, endings = [], []
    for contender in [on.traced("call"), *on.peers("call")]:
        with bench.start(contender) as running:
            running.run(round)
            peaks.append(running.peak_mib())
            endings.append(running.finish(Round(1)))
    after = f"after {round.calls} calls"
    yield _beside_peer(f"peak {after}", "MiB", peaks)
    yield _beside_peer(f"exit {after}", "ms", [one.exit_ns / 1e6 for one in endings])
    yield _beside_peer("bytes per call", "B", [one.trace_bytes / round.calls for one in endings])


def _kernels_after_a_kill(bench: Bench, contender: Contender, launches: int) -> float:
    """The share of kernels that are in the trace, without `recover`."""
    folder = Path(mkdtemp(prefix="killed-", dir=bench.folder))
    command = ["sh", "-c", 'echo $$ > pid && exec "$@"', "sh", *contender.command]
    env = {**contender.env, "ROCSYS_PERFETTO_RECOVERY_DIR": folder}
    running = Running(replace(contender, command=command, env=env), folder)
    running.run(Round(launches))
    time.sleep(2)
    os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
    running.end()
    count = "select count(*) from slice where category = 'kernel_dispatch'"
    found = [TraceProcessor(file).query(count)[0][0] for file in folder.rglob("*.pftrace")]
    return 100 * float(sum(found)) / launches


def measure(bench: Bench) -> Iterator[Figure]:
    on = _installation(bench)
    for part in (_calls, _launches, _memory, _whole_runs):
        yield from part(bench, on)
    killed = [on.traced("launch"), *on.peers("launch")]
    shares = [_kernels_after_a_kill(bench, one, 1000) for one in killed]
    note = "the SDK is a stand-in, so only the figures of calls mean anything" if on.preload else ""
    yield replace(_beside_peer("kernels kept, killed 2 s later", "%", shares), note=note)
