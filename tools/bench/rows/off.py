"""What the library costs when it is loaded but off: at start, and per call."""

from collections.abc import Iterator

from tools.bench.contenders import bare_loop, hip
from tools.bench.figures import Figure
from tools.bench.idle import per_call, start_up
from tools.bench.running import Bench

ORDER = 70


def measure(bench: Bench) -> Iterator[Figure]:
    yield start_up(bench, "start, plain program", bare_loop(), bare_loop().preloaded("off"))
    yield start_up(bench, "start, linked to HIP", hip("call"), hip("call").preloaded("off"))
    yield per_call(bench, "per HIP call", hip("call"), hip("call").preloaded("off"))
