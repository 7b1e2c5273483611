// RCCL on two GPUs. The first argument names the scenario.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>

#include "../roctx/api.h"

#define CHECK(call)                                           \
  if (int error = (call)) {                                   \
    fprintf(stderr, "line %d: error %d\n", __LINE__, error);  \
    exit(1);                                                  \
  }

using Pair = std::array<ncclComm_t, 2>;

static void *in[2], *out[2];
static hipStream_t streams[2];

static void prepare(int gpu) {
  CHECK(hipSetDevice(gpu));
  CHECK(hipMalloc(&in[gpu], 1 << 20));
  CHECK(hipMalloc(&out[gpu], 1 << 20));
  CHECK(hipStreamCreate(&streams[gpu]));
}

// Runs `calls` for both ranks in one group, inside a range that the test finds the step by.
template <class Calls>
static void step(const char* name, Calls calls) {
  roctxRangePushA(name);
  CHECK(ncclGroupStart());
  for (int rank : {0, 1}) calls(rank);
  CHECK(ncclGroupEnd());
  roctxRangePop();
}

static void all_reduce(int gpu, size_t bytes, ncclComm_t comm, hipStream_t stream) {
  CHECK(ncclAllReduce(in[gpu], out[gpu], bytes, ncclInt8, ncclSum, comm, stream));
}

static void each_operation(Pair c) {
  const size_t counts[2][2] = {{10, 20}, {20, 50}}, places[] = {0, 100};
  const auto f = ncclFloat;
  step("operations", [&](int r) { CHECK(ncclAllReduce(in[r], out[r], 100, f, ncclSum, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclAllGather(in[r], out[r], 100, f, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclReduceScatter(in[r], out[r], 100, f, ncclSum, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclReduce(in[r], out[r], 100, f, ncclSum, 1, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclBroadcast(in[r], out[r], 100, f, 1, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclBcast(in[r], 100, f, 1, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclGather(in[r], out[r], 100, f, 1, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclScatter(in[r], out[r], 100, f, 1, c[r], streams[r])); });
  step("operations", [&](int r) { CHECK(ncclAllToAll(in[r], out[r], 100, f, c[r], streams[r])); });
  step("operations", [&](int r) {
    CHECK(ncclAllToAllv(in[r], counts[r], places, out[r], counts[r], places, f, c[r], streams[r]));
  });
  for (int sender : {0, 0, 1})
    step("messages", [&](int r) {
      CHECK(r == sender ? ncclSend(in[r], 100, f, 1 - r, c[r], streams[r])
                        : ncclRecv(out[r], 100, f, 1 - r, c[r], streams[r]));
    });
}

static void groups(Pair a, Pair b) {
  step("fused", [&](int r) {
    all_reduce(r, 1000, a[r], streams[r]);
    CHECK(ncclGroupStart());
    CHECK(ncclAllGather(in[r], out[r], 100, ncclInt8, a[r], streams[r]));
    CHECK(ncclGroupEnd());
  });
  // Rank 1 calls in the other order, and still RCCL launches `a` first.
  step("null stream", [&](int r) {
    if (r == 0) all_reduce(r, 64, a[r], nullptr);
    all_reduce(r, 1 << 20, b[r], nullptr);
    if (r == 1) all_reduce(r, 64, a[r], nullptr);
  });
}

static void graphs(Pair c) {
  hipGraph_t graph;
  hipGraphExec_t replayed[2];
  roctxProfilerPause(0);
  for (int r : {0, 1}) CHECK(hipStreamBeginCapture(streams[r], hipStreamCaptureModeRelaxed));
  step("captured", [&](int r) { all_reduce(r, 256, c[r], streams[r]); });
  step("captured", [&](int r) { CHECK(ncclAllGather(in[r], out[r], 256, ncclInt8, c[r], streams[r])); });
  for (int r : {0, 1}) {
    CHECK(hipSetDevice(r));
    CHECK(hipStreamEndCapture(streams[r], &graph));
    CHECK(hipGraphInstantiate(&replayed[r], graph, nullptr, nullptr, 0));
  }
  roctxProfilerResume(0);
  for (int replay = 0; replay < 3; replay++)
    for (int r : {0, 1}) {
      CHECK(hipSetDevice(r));
      CHECK(hipGraphLaunch(replayed[r], streams[r]));
    }
}

static void one_rank() {
  // The tracer does not see a call that is found this way.
  auto init = reinterpret_cast<decltype(&ncclCommInitAll)>(dlsym(RTLD_NEXT, "ncclCommInitAll"));
  ncclComm_t alone;
  CHECK(init(&alone, 1, nullptr));
  CHECK(hipSetDevice(0));
  roctxRangePushA("one rank");
  for (int type = 0; type < ncclNumTypes; type++)
    CHECK(ncclAllReduce(in[0], out[0], 10, ncclDataType_t(type), ncclSum, alone, streams[0]));
  roctxRangePop();
  roctxRangePushA("refused");
  CHECK(!ncclAllReduce(in[0], out[0], 10, ncclDataType_t(15), ncclSum, alone, streams[0]));
  CHECK(!ncclAllReduce(in[0], out[0], 10, ncclFloat, ncclSum, nullptr, streams[0]));
  CHECK(!ncclSend(in[0], 10, ncclFloat, 7, alone, streams[0]));
  CHECK(ncclAllReduce(in[0], in[0], 10, ncclFloat, ncclSum, alone, streams[0]));
  CHECK(hipMemcpyAsync(out[0], in[0], 1, hipMemcpyDeviceToDevice, streams[0]));
  roctxRangePop();
}

static void finish(std::initializer_list<ncclComm_t> comms) {
  for (int gpu : {0, 1}) CHECK(hipSetDevice(gpu) || hipDeviceSynchronize());
  for (ncclComm_t comm : comms) CHECK(ncclCommDestroy(comm));
}

static void one_process() {
  for (int gpu : {0, 1}) prepare(gpu);
  Pair a, b;
  // As an uninitialised variable may be, until RCCL fills it in at the end of the group.
  a.fill(reinterpret_cast<ncclComm_t>(0xbad0));
  ncclUniqueId id;
  CHECK(ncclGetUniqueId(&id));
  step("init", [&](int r) { CHECK(hipSetDevice(r) || ncclCommInitRank(&a[r], 2, id, r)); });
  roctxProfilerPause(0);
  CHECK(ncclCommInitAll(b.data(), 2, nullptr));
  step("paused", [&](int r) { all_reduce(r, 8, b[r], streams[r]); });
  roctxProfilerResume(0);
  each_operation(a);
  groups(a, b);
  graphs(b);
  one_rank();
  finish({a[0], a[1], b[0], b[1]});
}

static void two_processes() {
  int ends[2], status = 0;
  ncclUniqueId id;
  CHECK(pipe(ends));
  const int rank = fork() == 0;
  prepare(rank);
  ncclComm_t alone, both;
  CHECK(ncclGetUniqueId(&id) || ncclCommInitRank(&alone, 1, id, 0));
  if (rank == 0) CHECK(ncclGetUniqueId(&id) || write(ends[1], &id, sizeof id) != sizeof id);
  if (rank == 1) CHECK(read(ends[0], &id, sizeof id) != sizeof id);
  CHECK(ncclCommInitRank(&both, 2, id, rank));
  for (size_t bytes : {100, 200}) all_reduce(rank, bytes, both, streams[rank]);
  finish({alone, both});
  if (rank == 0) CHECK(wait(&status) < 0 || status);
}

int main(int count, char** arguments) {
  CHECK(count != 2);
  std::string(arguments[1]) == "one_process" ? one_process() : two_processes();
}
