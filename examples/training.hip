// Data-parallel training of a toy model, with a thread for each GPU. The forward pass and the
// optimizer are graphs. Each layer's gradient is averaged by RCCL on a second stream, while the
// backward pass goes on. ROCTx ranges name the phases.
//
// Takes the number of steps.
#include <rccl/rccl.h>
#include <roctracer/roctx.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <thread>
#include <vector>

#include "common.h"

constexpr int kLayers = 4;
constexpr int kWidth = 1 << 18;
constexpr size_t kBytes = kWidth * sizeof(float);
constexpr int kBlock = 256;
constexpr int kBlocks = kWidth / kBlock;
constexpr int kHighPriority = -1;
constexpr float kRate = 0.1f;
// A layer adds its weights to its input, and the model is to add this much in all.
constexpr float kGoal = 1.0f;

__device__ int element() { return blockIdx.x * kBlock + threadIdx.x; }

__global__ void layer_forward(sim_ns, const float* weights, const float* in, float* out) {
  out[element()] = in[element()] + weights[element()];
}

__global__ void loss_gradient(sim_ns, const float* in, const float* out, float* error) {
  error[element()] = out[element()] - (in[element()] + kGoal);
}

__global__ void layer_backward(sim_ns, const float* error, float* gradient) {
  gradient[element()] = error[element()];
}

__global__ void descend(sim_ns, const float* gradient, float* weights) {
  weights[element()] -= kRate * gradient[element()];
}

struct Range {
  explicit Range(const char* name) { roctxRangePushA(name); }
  ~Range() { roctxRangePop(); }
};

struct Layer {
  float *weights, *gradient, *out;
  hipEvent_t has_gradient;
};

// One GPU's copy of the model.
class Replica {
 public:
  Replica(int device, ncclComm_t comm) : device_(device), comm_(comm) {
    CHECK(hipSetDevice(device_));
    CHECK(hipStreamCreateWithFlags(&compute_, hipStreamNonBlocking));
    // Streams of one priority may share a hardware queue, and then nothing overlaps.
    CHECK(hipStreamCreateWithPriority(&exchange_, hipStreamNonBlocking, kHighPriority));
    CHECK(hipEventCreateWithFlags(&averaged_, hipEventDisableTiming));
    for (float** buffer : {&batch_, &seen_error_}) CHECK(hipHostMalloc(buffer, kBytes));
    for (float** buffer : {&in_, &error_}) CHECK(hipMalloc(buffer, kBytes));
    for (Layer& layer : layers_) {
      for (float** buffer : {&layer.weights, &layer.gradient, &layer.out})
        CHECK(hipMalloc(buffer, kBytes));
      CHECK(hipMemsetAsync(layer.weights, 0, kBytes, compute_));
      CHECK(hipEventCreateWithFlags(&layer.has_gradient, hipEventDisableTiming));
    }
    forward_ = capture(&Replica::forward);
    optimizer_ = capture(&Replica::optimizer);
  }

  ~Replica() {
    CHECK(hipSetDevice(device_));
    CHECK(ncclCommDestroy(comm_));
    for (hipGraphExec_t graph : {forward_, optimizer_}) CHECK(hipGraphExecDestroy(graph));
    for (Layer& layer : layers_) {
      for (float* buffer : {layer.weights, layer.gradient, layer.out}) CHECK(hipFree(buffer));
      CHECK(hipEventDestroy(layer.has_gradient));
    }
    for (float* buffer : {in_, error_}) CHECK(hipFree(buffer));
    for (float* buffer : {batch_, seen_error_}) CHECK(hipHostFree(buffer));
    CHECK(hipEventDestroy(averaged_));
    for (hipStream_t stream : {compute_, exchange_}) CHECK(hipStreamDestroy(stream));
  }

  void train(int steps) {
    CHECK(hipSetDevice(device_));
    for (int number = 0; number < steps; number++) {
      Range step("step");
      load(number);
      replay("forward", forward_);
      backward();
      replay("optimizer", optimizer_);
      CHECK(hipMemcpyAsync(seen_error_, error_, kBytes, hipMemcpyDeviceToHost, compute_));
      CHECK(hipStreamSynchronize(compute_));
    }
  }

  // Each step shrinks the error by the same factor, and the last error is from before the last.
  bool is_right(int steps) const {
    const float expected = -kGoal * std::pow(1 - kLayers * kRate, steps - 1);
    return std::all_of(seen_error_, seen_error_ + kWidth,
                       [&](float error) { return std::fabs(error - expected) < 1e-4f; });
  }

 private:
  hipGraphExec_t capture(void (Replica::*launch)()) {
    hipGraph_t graph;
    hipGraphExec_t ready;
    CHECK(hipStreamBeginCapture(compute_, hipStreamCaptureModeThreadLocal));
    (this->*launch)();
    CHECK(hipStreamEndCapture(compute_, &graph));
    CHECK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    CHECK(hipGraphDestroy(graph));
    return ready;
  }

  void replay(const char* name, hipGraphExec_t graph) {
    Range phase(name);
    CHECK(hipGraphLaunch(graph, compute_));
  }

  void load(int step) {
    Range phase("load");
    std::fill_n(batch_, kWidth, std::sin(float(step + device_)));
    CHECK(hipMemcpyAsync(in_, batch_, kBytes, hipMemcpyHostToDevice, compute_));
  }

  void forward() {
    const float* in = in_;
    for (Layer& layer : layers_) {
      layer_forward<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{2'000'000}, layer.weights, in,
                                                      layer.out);
      in = layer.out;
    }
    loss_gradient<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{1'000'000}, in_, in, error_);
  }

  void backward() {
    Range phase("backward");
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
      float* gradient = layer->gradient;
      layer_backward<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{4'000'000}, error_, gradient);
      CHECK(hipGetLastError());
      CHECK(hipEventRecord(layer->has_gradient, compute_));
      CHECK(hipStreamWaitEvent(exchange_, layer->has_gradient, 0));
      CHECK(ncclAllReduce(gradient, gradient, kWidth, ncclFloat, ncclAvg, comm_, exchange_));
    }
    CHECK(hipEventRecord(averaged_, exchange_));
    CHECK(hipStreamWaitEvent(compute_, averaged_, 0));
  }

  void optimizer() {
    for (Layer& layer : layers_)
      descend<<<kBlocks, kBlock, 0, compute_>>>(sim_ns{750'000}, layer.gradient, layer.weights);
  }

  int device_;
  ncclComm_t comm_;
  hipStream_t compute_, exchange_;
  hipEvent_t averaged_;
  hipGraphExec_t forward_, optimizer_;
  float *batch_, *seen_error_;  // pinned host memory
  float *in_, *error_;          // device memory
  std::array<Layer, kLayers> layers_;
};

int main(int count, char** arguments) {
  const int steps = count > 1 ? std::atoi(arguments[1]) : 20;
  if (steps < 1) {
    std::fprintf(stderr, "usage: %s [STEPS]\n", arguments[0]);
    return 2;
  }
  int devices = 0;
  CHECK(hipGetDeviceCount(&devices));
  std::vector<std::unique_ptr<Replica>> replicas;
  {
    Range phase("set up");
    std::vector<ncclComm_t> comms(devices);
    CHECK(ncclCommInitAll(comms.data(), devices, nullptr));
    for (int device = 0; device < devices; device++)
      replicas.push_back(std::make_unique<Replica>(device, comms[device]));
  }

  std::vector<std::thread> threads;
  for (auto& replica : replicas) threads.emplace_back(&Replica::train, replica.get(), steps);
  for (std::thread& thread : threads) thread.join();

  int status = 0;
  for (int device = 0; device < devices; device++)
    status |= conclude(device, steps, "steps", replicas[device]->is_right(steps));
  return status;
}
