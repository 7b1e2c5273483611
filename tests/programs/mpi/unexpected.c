// Rank 1 lets five messages wait for a while before it receives them.
#include <mpi.h>
#include <unistd.h>

int main(void) {
  int rank, number = 0;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int tag = 0; rank == 0 && tag < 5; tag++) MPI_Send(&number, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
  if (rank == 1) {
    MPI_Probe(0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(50000);
    for (int tag = 0; tag < 5; tag++) MPI_Recv(&number, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(50000);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
