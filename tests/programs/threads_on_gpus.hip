// threads_on_gpus THREADS STREAMS ROUNDS: each thread makes streams on every GPU, and launches and
// copies on them. A kernel's grid says who launched it: y is the thread, z the stream's place.
#include <unistd.h>

#include <thread>
#include <vector>

#include "hip_common.h"

namespace solver {
template <typename T>
__global__ void step(T*) {}
}  // namespace solver

static void work(unsigned thread, int devices, unsigned streams, unsigned rounds) {
  printf("thread %u %d\n", thread, gettid());
  for (int device = 0; device < devices; device++) {
    OK(hipSetDevice(device));
    size_t bytes = (1 << 20) + thread * 4096;
    char *host = pinned_memory(bytes), *memory = device_memory(bytes);
    std::vector<hipStream_t> own(streams);
    for (hipStream_t& stream : own) stream = new_stream();
    for (unsigned round = 1; round <= rounds; round++)
      for (unsigned place = 1; place <= streams; place++)
        solver::step<<<dim3(round, thread, place), dim3(64), 128, own[place - 1]>>>(memory);
    OK(hipMemcpyAsync(memory, host, bytes, hipMemcpyHostToDevice, own[0]));
    for (hipStream_t stream : own) OK(hipStreamSynchronize(stream));
  }
}

int main(int, char** argv) {
  int devices;
  OK(hipGetDeviceCount(&devices));
  std::vector<std::thread> threads;
  for (int thread = 1; thread <= atoi(argv[1]); thread++)
    threads.emplace_back(work, thread, devices, atoi(argv[2]), atoi(argv[3]));
  for (std::thread& thread : threads) thread.join();
}
