"""Time added to a ROCTx range whose text is new each time."""

from collections.abc import Iterator

from tools.bench.contenders import roctx
from tools.bench.figures import Figure
from tools.bench.per_call import beside_floor
from tools.bench.running import Bench

ORDER = 110


def measure(bench: Bench) -> Iterator[Figure]:
    return beside_floor(bench, "added per range", roctx(), roctx().traced(), floors=3)
