// Heat spreads along a ring, of which each MPI rank holds one arc on its GPU. In every step the
// ranks swap the cells at their ends, through pinned host memory. Rank 0's arc is the longest, so
// the others wait for it.
#include <mpi.h>

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "common.h"

constexpr int kSteps = 20;
constexpr int kBlock = 256;
constexpr int kShortArc = 1 << 16;
constexpr uint64_t kSimulatedNsPerCell = 50;
enum Tag { kLeftward, kRightward };

// Cells 0 and `cells + 1` are copies of the neighbours' ends.
__global__ void diffuse(sim_ns, const double* now, double* next) {
  const int i = 1 + blockIdx.x * kBlock + threadIdx.x;
  next[i] = 0.25 * now[i - 1] + 0.5 * now[i] + 0.25 * now[i + 1];
}

class Arc {
 public:
  Arc(int rank, int ranks)
      : cells_(rank == 0 ? 4 * kShortArc : kShortArc),
        left_((rank + ranks - 1) % ranks),
        right_((rank + 1) % ranks) {
    const std::vector<double> start(cells_ + 2, rank + 1.0);
    const size_t bytes = start.size() * sizeof(double);
    CHECK(hipStreamCreate(&stream_));
    CHECK(hipHostMalloc(&ends_, sizeof(Ends)));
    for (double** buffer : {&now_, &next_}) CHECK(hipMalloc(buffer, bytes));
    CHECK(hipMemcpy(now_, start.data(), bytes, hipMemcpyHostToDevice));
  }

  ~Arc() {
    for (double* buffer : {now_, next_}) CHECK(hipFree(buffer));
    CHECK(hipHostFree(ends_));
    CHECK(hipStreamDestroy(stream_));
  }

  void step() {
    copy(&ends_->first, now_ + 1, hipMemcpyDeviceToHost);
    copy(&ends_->last, now_ + cells_, hipMemcpyDeviceToHost);
    CHECK(hipStreamSynchronize(stream_));
    shift(&ends_->first, left_, &ends_->after, right_, kLeftward);
    shift(&ends_->last, right_, &ends_->before, left_, kRightward);
    copy(now_, &ends_->before, hipMemcpyHostToDevice);
    copy(now_ + cells_ + 1, &ends_->after, hipMemcpyHostToDevice);

    const sim_ns time{cells_ * kSimulatedNsPerCell};
    diffuse<<<cells_ / kBlock, kBlock, 0, stream_>>>(time, now_, next_);
    CHECK(hipGetLastError());
    std::swap(now_, next_);
  }

  // The heat of the whole ring.
  double heat() const {
    std::vector<double> cells(cells_);
    CHECK(hipMemcpy(cells.data(), now_ + 1, cells_ * sizeof(double), hipMemcpyDeviceToHost));
    double sum = std::accumulate(cells.begin(), cells.end(), 0.0);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    return sum;
  }

 private:
  struct Ends {
    double before, first, last, after;
  };

  void copy(double* to, const double* from, hipMemcpyKind kind) {
    CHECK(hipMemcpyAsync(to, from, sizeof(double), kind, stream_));
  }

  static void shift(const double* out, int to, double* in, int from, Tag tag) {
    CHECK(MPI_Sendrecv(out, 1, MPI_DOUBLE, to, tag, in, 1, MPI_DOUBLE, from, tag, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE));
  }

  int cells_, left_, right_;
  hipStream_t stream_;
  Ends* ends_;
  double *now_, *next_;
};

int main(int count, char** arguments) {
  int rank = 0, ranks = 0, devices = 0;
  CHECK(MPI_Init(&count, &arguments));
  CHECK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
  CHECK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
  CHECK(hipGetDeviceCount(&devices));
  CHECK(hipSetDevice(rank % devices));

  Arc arc(rank, ranks);
  const double before = arc.heat();
  for (int step = 0; step < kSteps; step++) arc.step();
  const bool is_conserved = std::fabs(arc.heat() - before) < 1e-9 * before;

  CHECK(MPI_Finalize());
  return conclude(rank % devices, kSteps, "steps", is_conserved);
}
