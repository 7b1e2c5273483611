"""Makes a communicator in each of the newer ways, and reduces on it. Arguments: library, rank."""

import sys
from ctypes import CDLL, Structure, byref, c_char, c_int, c_size_t, c_void_p

FLOAT8_TYPES = (10, 11)


class UniqueId(Structure):
    _fields_ = (("bytes", c_char * 128),)


rccl, rank = CDLL(sys.argv[1]), int(sys.argv[2])
config, world = byref(c_int()), c_void_p()
assert rccl.ncclCommInitRankConfig(byref(world), 4, UniqueId(b"z" * 128), rank, config) == 0

scalable, shrunk, same, again, apart, none, late = (c_void_p() for _ in range(7))
rccl.ncclCommInitRankScalable(byref(scalable), 4, 3 - rank, 1, byref(UniqueId(b"y")), None)
rccl.ncclCommShrink(world, (c_int * 2)(2 + rank, 3 - rank), 2, byref(shrunk), None, 0)
rccl.ncclCommSplit(world, 5, rank, byref(same), None)
rccl.ncclCommSplit(world, 5 if rank else -1, rank, byref(none), None)
rccl.ncclCommSplit(world, 5, rank, byref(again), None)
rccl.ncclCommSplit(world, rank, 0, byref(apart), None)
rccl.ncclCommSplit(world, 5, rank, byref(late), config)
rccl.ncclCommGetAsyncError(world, byref(c_int()))

for comm in (scalable, world, shrunk, same, again, late, apart):
    rccl.ncclAllReduce(None, None, c_size_t(1 << 33), FLOAT8_TYPES[rank], 0, comm, None)
