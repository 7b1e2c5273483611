// graphs SHAPE [NODES REPLAYS]: makes a graph and replays it. A kernel's grid x is its place, from 1.
#include <unistd.h>

#include <string>

#include "hip_common.h"

__global__ void even() {}
__global__ void odd() {}
__global__ void sim_ns(long) {}

static hipStream_t stream;

template <typename Work>
static hipGraph_t capture(Work work) {
  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

static hipGraph_t chain(unsigned nodes, unsigned first_grid = 1) {
  return capture([&] {
    for (unsigned node = 0; node < nodes; node++) (node % 2 ? odd : even)<<<first_grid + node, 1, 0, stream>>>();
  });
}

static hipGraph_t with_copies() {
  char *host = pinned_memory(1 << 20), *a = device_memory(1 << 20), *b = device_memory(1 << 20);
  return capture([&] {
    OK(hipMemcpyAsync(a, host, 1 << 20, hipMemcpyHostToDevice, stream));
    OK(hipMemsetAsync(b, 0, 8192, stream));
    even<<<3, 1, 0, stream>>>();
    OK(hipMemcpyAsync(b, a, 4096, hipMemcpyDeviceToDevice, stream));
    OK(hipMemcpyAsync(host, b, 1 << 19, hipMemcpyDeviceToHost, stream));
  });
}

static hipGraph_t forked() {
  hipStream_t side = new_stream();
  hipEvent_t fork, join;
  OK(hipEventCreate(&fork));
  OK(hipEventCreate(&join));
  return capture([&] {
    even<<<1, 1, 0, stream>>>();
    OK(hipEventRecord(fork, stream));
    OK(hipStreamWaitEvent(side, fork, 0));
    sim_ns<<<2, 1, 0, side>>>(5000000);
    sim_ns<<<2, 1, 0, stream>>>(5000000);
    OK(hipEventRecord(join, side));
    OK(hipStreamWaitEvent(stream, join, 0));
    odd<<<4, 1, 0, stream>>>();
  });
}

static hipGraph_t by_hand(unsigned nodes) {
  hipGraph_t graph;
  hipGraphNode_t last = nullptr;
  OK(hipGraphCreate(&graph, 0));
  for (unsigned node = 0; node < nodes; node++) {
    hipKernelNodeParams kernel{};
    kernel.func = reinterpret_cast<void*>(node % 2 ? odd : even);
    kernel.gridDim = node + 1;
    kernel.blockDim = 1;
    hipGraphNode_t before = last;
    OK(hipGraphAddKernelNode(&last, graph, &before, before ? 1 : 0, &kernel));
  }
  return graph;
}

int main(int argc, char** argv) {
  std::string shape = argv[1];
  unsigned nodes = argc > 2 ? atoi(argv[2]) : 4, replays = argc > 3 ? atoi(argv[3]) : 3;
  stream = new_stream();
  hipGraph_t graph = shape == "copies"   ? with_copies()
                     : shape == "forked" ? forked()
                     : shape == "built"  ? by_hand(nodes)
                                         : chain(nodes);
  hipGraphExec_t executable;
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (unsigned replay = 0; replay < replays; replay++) OK(hipGraphLaunch(executable, stream));
  OK(hipStreamSynchronize(stream));
  if (shape == "forked") {
    // HIP 6.4 reports the side branches only now.
    usleep(800000);
    OK(hipDeviceSynchronize());
  }
  if (shape == "updated") {
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    OK(hipGraphExecUpdate(executable, chain(nodes, 101), &culprit, &result));
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
  }
  OK(hipGraphExecDestroy(executable));
}
