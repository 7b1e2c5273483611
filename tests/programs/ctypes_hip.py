"""Loads the HIP library that is named, as PyTorch does, and fills some GPU memory."""

import ctypes
import sys

hip = ctypes.CDLL(sys.argv[1])
memory, size = ctypes.c_void_p(), ctypes.c_size_t(4096)
assert hip.hipMalloc(ctypes.byref(memory), size) == 0
assert hip.hipMemset(memory, 1, size) == 0
assert hip.hipDeviceSynchronize() == 0
