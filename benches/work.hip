// usage: work kernels|long-names|streams|copies|graphs|ranges [callbacks]
// GPU work in the shapes that real jobs have. One call is one kernel, copy or replay.
#include <array>
#include <string_view>
#include <utility>

#include "hip.hpp"
#include "rounds.hpp"

extern "C" {
int roctxRangePushA(const char *text);
int roctxRangePop();
}

template <class Tag, int kNumber>
__global__ void kernel() {}

namespace {

constexpr int kKernels = 64, kStreams = 10'000, kGraphNodes = 16;
// It gives a symbol of about 2 KB, as templates do in a tensor library.
using Long = std::make_integer_sequence<int, 350>;

template <class Tag, int... kNumbers>
auto kernels(std::integer_sequence<int, kNumbers...>) {
  return std::array{reinterpret_cast<void *>(kernel<Tag, kNumbers>)...};
}

template <class Tag = int>
void launch(uint64_t id, hipStream_t stream) {
  static const auto all = kernels<Tag>(std::make_integer_sequence<int, kKernels>());
  const uint64_t bits = bench::scramble(id);
  check(hipLaunchKernel(all[(bits >> 32) % kKernels], 1 + (bits >> 58), 64, nullptr, 0, stream));
}

hipStream_t new_stream() {
  hipStream_t stream;
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

hipGraphExec_t new_graph(hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  check(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int node = 0; node < kGraphNodes; node++) launch(node, stream);
  check(hipStreamEndCapture(stream, &graph));
  check(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

template <class Call>
void serve(Call call) {
  bench::serve(call, [] { check(hipDeviceSynchronize()); });
}

}  // namespace

int main(int count, char **words) {
  if (count > 2) hipRegisterTracerCallback(on_activity);
  const std::string_view shape = words[1];
  const hipStream_t stream = new_stream();
  if (shape == "kernels") {
    serve([&](uint64_t id) { launch(id, stream); });
  } else if (shape == "long-names") {
    serve([&](uint64_t id) { launch<Long>(id, stream); });
  } else if (shape == "streams") {
    // They are made as they are first needed, so a short round stays short.
    static hipStream_t streams[kStreams];
    serve([](uint64_t id) {
      hipStream_t &own = streams[id % kStreams];
      launch(id, own = own ? own : new_stream());
    });
  } else if (shape == "copies") {
    char *memory;
    check(hipMalloc(&memory, 8192));
    serve([&](uint64_t id) {
      const size_t bytes = 64 + (bench::scramble(id) >> 54);
      check(hipMemcpyAsync(memory, memory + 4096, bytes, hipMemcpyDeviceToDevice, stream));
    });
  } else if (shape == "graphs") {
    const hipGraphExec_t graph = new_graph(stream);
    serve([&](uint64_t) { check(hipGraphLaunch(graph, stream)); });
  } else if (shape == "ranges") {
    serve([&](uint64_t id) {
      for (const char *text : {"forward", "aten::linear", "aten::addmm"}) roctxRangePushA(text);
      launch(id, stream);
      for (int level = 0; level < 3; level++) roctxRangePop();
    });
  } else {
    fprintf(stderr, "there is no shape %s\n", words[1]);
    return 2;
  }
}
