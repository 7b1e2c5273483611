"""Traces itself. It loads the HIP library that is named only then, as importing PyTorch would."""

import ctypes
import sys

import rocsys_perfetto

rocsys_perfetto.start(output="python.pftrace", quiet=True)
hip = ctypes.CDLL(sys.argv[1])
memory, size = ctypes.c_void_p(), ctypes.c_size_t(4096)
with rocsys_perfetto.range("fill"):
    assert hip.hipMalloc(ctypes.byref(memory), size) == 0
    assert hip.hipMemset(memory, 1, size) == 0
    assert hip.hipDeviceSynchronize() == 0
rocsys_perfetto.Counter("Filled", "bytes").set(size.value)
print(rocsys_perfetto.stop())
