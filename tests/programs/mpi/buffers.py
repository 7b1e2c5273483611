"""Sends one buffer and reduces another through mpi4py, which loads MPI late."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    world.Send(bytearray(1000), dest=1, tag=7)
else:
    world.Recv(bytearray(2000))
world.Allreduce(MPI.IN_PLACE, array("d", [1, 2, 3]))
