"""The rate of GPU work of other shapes: long names, 10,000 streams, copies, graphs."""

from collections.abc import Iterator
from statistics import median

from tools import rocm
from tools.bench.contenders import BENCHES, stand_in
from tools.bench.figures import Figure, Rule
from tools.bench.running import Bench, Contender, Round
from tools.compiler import compile_program

ORDER = 32
# For each shape: what a call is, and how many kernels or copies it runs.
SHAPES = {
    "kernels": ("launches of 64 kernels", 1),
    "long-names": ("launches, symbols of 2 KB", 1),
    "streams": ("launches, 10,000 streams", 1),
    "ranges": ("launches in three ROCTx ranges", 1),
    "copies": ("copies", 1),
    "graphs": ("kernels in graphs of 16", 16),
}


def measure(bench: Bench) -> Iterator[Figure]:
    for shape, (what, pieces) in SHAPES.items():
        # With empty callbacks, HIP 6.3 corrupts its heap in quick replays.
        toolchain = (rocm.FORKY if shape == "graphs" else rocm.DEFAULT).toolchain()
        source = BENCHES / "work.hip"
        program = compile_program(source, toolchain, architectures=["gfx90a"], libs=[stand_in()])
        empty = Contender(f"{shape} callbacks", [program, shape, "callbacks"], gpus=1)
        traced = Contender(shape, [program, shape], gpus=1).traced(shape, 1 + pieces)
        timings = bench.take_turns([empty, traced], Round(bench.calls(10_000) // pieces), turns=15)
        least, own = (median(one.calls_per_second for one in own) * pieces / 1e3 for own in timings)
        yield Figure(what, own, "k/s", "empty callbacks", least, Rule.TIMES_AT_LEAST, 0.85)
