// Smooths a long signal on every GPU. Each GPU has a stream that uploads, one that computes and
// one that downloads, tied by events, so that the copies of one batch overlap the kernels of
// another. The smoothing steps are a graph, which is replayed for each batch.
#include <array>
#include <cmath>
#include <memory>
#include <thread>
#include <vector>

#include "common.h"

constexpr int kBatches = 100;
constexpr int kSlots = 3;  // batches in flight on one GPU
constexpr int kSamples = 1 << 21;
constexpr size_t kBytes = kSamples * sizeof(float);
constexpr int kBlock = 256;
constexpr int kBlocks = kSamples / kBlock;
constexpr int kRoundTrips = 2;  // each smooths twice: to the scratch buffer and back
constexpr float kGain = 0.5f;

__global__ void amplify(sim_ns, float* signal, float gain) {
  signal[blockIdx.x * kBlock + threadIdx.x] *= gain;
}

__global__ void smooth(sim_ns, const float* in, float* out) {
  const int i = blockIdx.x * kBlock + threadIdx.x;
  const float left = in[(i + kSamples - 1) % kSamples];
  const float right = in[(i + 1) % kSamples];
  out[i] = 0.25f * left + 0.5f * in[i] + 0.25f * right;
}

__global__ void rectify(sim_ns, float* signal) {
  const int i = blockIdx.x * kBlock + threadIdx.x;
  signal[i] = fabsf(signal[i]);
}

// What one batch needs on its way through the three streams.
struct Slot {
  float *input, *output;    // pinned host memory
  float *signal, *scratch;  // device memory
  hipEvent_t uploaded, computed, downloaded;
  hipGraphExec_t smoothing;
};

class Pipeline {
 public:
  explicit Pipeline(int device) : device_(device) {
    CHECK(hipSetDevice(device_));
    for (hipStream_t* stream : {&upload_, &compute_, &download_})
      CHECK(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
    for (Slot& slot : slots_) prepare(slot);
  }

  ~Pipeline() {
    CHECK(hipSetDevice(device_));
    for (Slot& slot : slots_) release(slot);
    for (hipStream_t stream : {upload_, compute_, download_}) CHECK(hipStreamDestroy(stream));
  }

  void run() {
    CHECK(hipSetDevice(device_));
    for (int batch = 0; batch < kBatches; batch++) {
      Slot& slot = slots_[batch % kSlots];
      if (batch >= kSlots) CHECK(hipEventSynchronize(slot.downloaded));
      submit(slot);
    }
    CHECK(hipStreamSynchronize(download_));
  }

  // The input is a ramp, which smoothing leaves as it is, away from its ends.
  bool is_right() const {
    for (const Slot& slot : slots_)
      for (int i = 2 * kRoundTrips; i < kSamples - 2 * kRoundTrips; i++)
        if (!(std::fabs(slot.output[i] - std::fabs(kGain * slot.input[i])) < 1e-5f)) return false;
    return true;
  }

 private:
  void prepare(Slot& slot) {
    for (float** buffer : {&slot.input, &slot.output}) CHECK(hipHostMalloc(buffer, kBytes));
    for (float** buffer : {&slot.signal, &slot.scratch}) CHECK(hipMalloc(buffer, kBytes));
    for (hipEvent_t* event : {&slot.uploaded, &slot.computed, &slot.downloaded})
      CHECK(hipEventCreateWithFlags(event, hipEventDisableTiming));
    for (int i = 0; i < kSamples; i++) slot.input[i] = 2.0f * i / kSamples - 1.0f;

    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(compute_, hipStreamCaptureModeThreadLocal));
    for (int trip = 0; trip < kRoundTrips; trip++) {
      smooth<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{750'000}, slot.signal, slot.scratch);
      smooth<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{750'000}, slot.scratch, slot.signal);
    }
    CHECK(hipStreamEndCapture(compute_, &graph));
    CHECK(hipGraphInstantiate(&slot.smoothing, graph, nullptr, nullptr, 0));
    CHECK(hipGraphDestroy(graph));
  }

  static void release(Slot& slot) {
    CHECK(hipGraphExecDestroy(slot.smoothing));
    for (hipEvent_t event : {slot.uploaded, slot.computed, slot.downloaded})
      CHECK(hipEventDestroy(event));
    for (float* buffer : {slot.signal, slot.scratch}) CHECK(hipFree(buffer));
    for (float* buffer : {slot.input, slot.output}) CHECK(hipHostFree(buffer));
  }

  void submit(Slot& slot) {
    CHECK(hipMemcpyAsync(slot.signal, slot.input, kBytes, hipMemcpyHostToDevice, upload_));
    CHECK(hipEventRecord(slot.uploaded, upload_));

    CHECK(hipStreamWaitEvent(compute_, slot.uploaded, 0));
    amplify<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{1'200'000}, slot.signal, kGain);
    CHECK(hipGraphLaunch(slot.smoothing, compute_));
    rectify<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{900'000}, slot.signal);
    CHECK(hipGetLastError());
    CHECK(hipEventRecord(slot.computed, compute_));

    CHECK(hipStreamWaitEvent(download_, slot.computed, 0));
    CHECK(hipMemcpyAsync(slot.output, slot.signal, kBytes, hipMemcpyDeviceToHost, download_));
    CHECK(hipEventRecord(slot.downloaded, download_));
  }

  int device_;
  hipStream_t upload_, compute_, download_;
  std::array<Slot, kSlots> slots_;
};

int main() {
  int devices = 0;
  CHECK(hipGetDeviceCount(&devices));
  std::vector<std::unique_ptr<Pipeline>> pipelines;
  for (int device = 0; device < devices; device++)
    pipelines.push_back(std::make_unique<Pipeline>(device));

  std::vector<std::thread> threads;
  for (auto& pipeline : pipelines) threads.emplace_back(&Pipeline::run, pipeline.get());
  for (std::thread& thread : threads) thread.join();

  int status = 0;
  for (int device = 0; device < devices; device++)
    status |= conclude(device, kBatches, "batches", pipelines[device]->is_right());
  return status;
}
