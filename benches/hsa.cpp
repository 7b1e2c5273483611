// Calls one of the real ROCr's cheapest functions.
#include <hsa/hsa.h>

#include <cstdlib>

#include "rounds.hpp"

int main() {
  if (hsa_init() != HSA_STATUS_SUCCESS) return 1;
  bench::serve([](uint64_t id) {
    const bench::Arguments with(id);
    // Any version may be asked about. Leaving out 1 keeps the function's branches predictable.
    if (hsa_system_extension_supported(HSA_EXTENSION_IMAGES, 2 + with.source, with.destination,
                                       reinterpret_cast<bool *>(with.value))) {
      abort();
    }
  });
}
