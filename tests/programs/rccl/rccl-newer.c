// Stands in for the calls that came after Debian's RCCL. It makes handles, and moves nothing.
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { IN_PROGRESS = 7 };
typedef struct { char bytes[128]; } Id;
typedef struct { int ranks, rank; } Comm;

static Comm** late;

static int make(Comm** comm, int ranks, int rank) {
  *comm = malloc(sizeof(Comm));
  **comm = (Comm){ranks, rank};
  return 0;
}

int ncclCommInitRankConfig(Comm** comm, int ranks, Id id, int rank, void* config) {
  return id.bytes[127] == 'z' && config ? make(comm, ranks, rank) : 4;
}
int ncclCommInitRankScalable(Comm** comm, int ranks, int rank, int count, Id* ids, void* config) {
  return make(comm, ranks, rank);
}
int ncclCommShrink(Comm* parent, int* excluded, int count, Comm** comm, void* config, int flags) {
  return make(comm, parent->ranks - count, parent->rank);
}

// With a configuration it does not block, and the handle comes when the program next asks.
int ncclCommSplit(Comm* parent, int color, int key, Comm** comm, void* config) {
  *comm = NULL;
  if (config) return late = comm, IN_PROGRESS;
  return color == -1 ? 0 : make(comm, 2, key);
}
int ncclCommGetAsyncError(Comm* comm, int* error) { return *error = make(late, 2, comm->rank); }

int ncclCommCount(Comm* comm, int* ranks) { return *ranks = comm->ranks, 0; }
int ncclCommUserRank(Comm* comm, int* rank) { return *rank = comm->rank, 0; }
int ncclCommCuDevice(Comm* comm, int* device) { return *device = 0; }
int ncclAllReduce(void* in, void* out, size_t count, int type, int op, Comm* comm, void* stream) {
  return 0;
}
