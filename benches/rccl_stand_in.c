// An all-reduce that does nothing, and what the tracer asks about its communicator.
#include <stddef.h>

int ncclAllReduce(const void *from, void *to, size_t count, int type, int operation, void *comm,
                  void *stream) {
  return (void)from, (void)to, (void)count, (void)type, (void)operation, (void)comm, (void)stream, 0;
}

int ncclCommCount(void *comm, int *ranks) { return (void)comm, *ranks = 8, 0; }
int ncclCommUserRank(void *comm, int *rank) { return (void)comm, *rank = 0; }
int ncclCommCuDevice(void *comm, int *device) { return (void)comm, *device = 0; }
