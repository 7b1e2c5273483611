// One kind of MPI call on the world, chosen when this is compiled.
#include "rounds.hpp"

extern "C" {
int MPI_Init(int *, char ***);
int MPI_Send(const void *from, int count, int type, int peer, int tag, int comm);
int MPI_Recv(void *to, int count, int type, int peer, int tag, int comm, int *status);
int MPI_Allreduce(const void *from, void *to, int count, int type, int operation, int comm);
int MPI_Win_sync(int window);
int roctxProfilerPause(uint64_t thread);
}

int main() {
  constexpr int kWorld = 0x44000000, kFloat = 0x4c00040a, kSum = 0x58000003;
  enum { kSend, kRecv, kAllreduce, kPaused };
  if (CALL == kPaused) roctxProfilerPause(0);
  MPI_Init(nullptr, nullptr);
  bench::serve([](uint64_t id) {
    const bench::Arguments with(id);
    const int count = 1024 << with.source;
    int status[5];
    if (CALL == kSend) MPI_Send(with.value, count, kFloat, with.source, 7, kWorld);
    if (CALL == kRecv) MPI_Recv(with.value, count, kFloat, with.source, 7, kWorld, status);
    if (CALL == kAllreduce) MPI_Allreduce(with.value, with.value, count, kFloat, kSum, kWorld);
    if (CALL == kPaused) MPI_Win_sync(0);
  });
}
