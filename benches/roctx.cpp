// usage: roctx [paused]
// ROCTx ranges whose text is new each time, as PyTorch's are.
#include <cstring>

#include "rounds.hpp"

extern "C" {
int roctxRangePushA(const char *text);
int roctxRangePop();
int roctxProfilerPause(uint64_t thread);
}

int main(int count, char **) {
  if (count > 1) roctxProfilerPause(0);
  // Each text is written long before it is read, so that the tracer does not wait for the store.
  constexpr uint64_t kTexts = 64;
  constexpr char kPattern[] = "aten::addmm, seq = 00000000";
  static char texts[kTexts][32];
  for (auto &text : texts) memcpy(text, kPattern, sizeof kPattern);
  bench::serve([&](uint64_t id) {
    const uint64_t digits = (bench::scramble(id) & 0x0707070707070707) | 0x3030303030303030;
    memcpy(texts[(id + kTexts / 2) % kTexts] + strlen(kPattern) - 8, &digits, 8);
    roctxRangePushA(texts[id % kTexts]);
    roctxRangePop();
  });
}
