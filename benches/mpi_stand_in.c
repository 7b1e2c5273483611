// Calls that do nothing, in MPICH's ABI, and what the tracer asks about the world.
#include <stdint.h>

int MPIR_Dup_fn(void) { return 0; }
int MPI_Init(void) { return 0; }
int MPI_Send(void) { return 0; }
int MPI_Win_sync(void) { return 0; }
int MPI_Allreduce(void) { return 0; }
int PMPI_Query_thread(int *level) { return *level = 0; }
int PMPI_Comm_rank(int comm, int *rank) { return (void)comm, *rank = 0; }
int PMPI_Comm_size(int comm, int *ranks) { return (void)comm, *ranks = 8, 0; }
int PMPI_Type_size_x(int type, int64_t *size) { return (void)type, *size = 4, 0; }

int MPI_Recv(void *to, int count, int type, int source, int tag, int comm, int *status) {
  status[0] = 4 * count, status[1] = 0, status[2] = source, status[3] = tag;
  return (void)to, (void)type, (void)comm, 0;
}
