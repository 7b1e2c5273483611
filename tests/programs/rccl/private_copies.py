"""Loads ROCm from a wheel's folder as PyTorch does, uses it, and prints the mapped libraries.

Arguments: the folder, and RTLD_LOCAL or RTLD_GLOBAL.
"""

import ctypes
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

folder, mode = Path(sys.argv[1]), getattr(ctypes, sys.argv[2])
FLOAT, SUM, BYTES = 7, 0, 4096

roctx = ctypes.CDLL(str(folder / "libroctx64.so"), mode)
roctx.roctxRangePushA(b"import")
hip = ctypes.CDLL(str(folder / "libamdhip64.so"), mode)
source, destination, comm = c_void_p(), c_void_p(), c_void_p()
assert hip.hipMalloc(byref(source), c_size_t(BYTES)) == 0
assert hip.hipMalloc(byref(destination), c_size_t(BYTES)) == 0
rccl = ctypes.CDLL(str(folder / "librccl.so"), mode)
roctx.roctxRangePop()

assert rccl.ncclCommInitAll(byref(comm), 1, None) == 0
assert rccl.ncclAllReduce(source, destination, c_size_t(BYTES // 4), FLOAT, SUM, comm, None) == 0
assert hip.hipDeviceSynchronize() == 0
assert rccl.ncclCommDestroy(comm) == 0

print(*{line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}, sep="\n")
