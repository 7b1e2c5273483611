// All-reduces on one communicator.
#include "rounds.hpp"

extern "C" int ncclAllReduce(const void *from, void *to, size_t count, int type, int operation,
                             void *comm, void *stream);

int main() {
  constexpr int kFloat = 7, kSum = 0;
  static int communicator;
  bench::serve([](uint64_t id) {
    const bench::Arguments with(id);
    ncclAllReduce(with.value, with.value, 1024 << with.source, kFloat, kSum, &communicator, nullptr);
  });
}
