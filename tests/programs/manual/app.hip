// The manual's `./app`. Each step is a ROCTx range with a kernel, and prints a line. Under Open
// MPI's launcher it takes five steps. Otherwise it goes on until its standard input ends.
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "../roctx/api.h"

__global__ void work() {}

static bool input_goes_on() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, 20) == 0;
}

int main() {
  const bool is_mpi = std::getenv("OMPI_COMM_WORLD_RANK");
  if (is_mpi) MPI_Init(nullptr, nullptr);
  for (int step = 0; step < 5 || (!is_mpi && input_goes_on()); step++) {
    roctxRangePushA("step");
    work<<<1, 64>>>();
    if (hipDeviceSynchronize() != hipSuccess) return 1;
    if (is_mpi) MPI_Barrier(MPI_COMM_WORLD);
    roctxRangePop();
    dprintf(STDOUT_FILENO, "step of %d\n", getpid());
  }
  if (is_mpi) MPI_Finalize();
}
