// What the programs that use the real HIP share.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

extern "C" void hipRegisterTracerCallback(int (*)(uint32_t, uint32_t, void *));

inline void check(hipError_t status) {
  if (status == hipSuccess) return;
  fprintf(stderr, "HIP failed: %s\n", hipGetErrorName(status));
  exit(1);
}

// What HIP 6 keeps on its stack for a call.
struct Block {
  uint64_t correlation;
  char arguments[1512];
  uint64_t spare[2];
  void (*enter)(uint32_t, Block *), (*exit)(uint32_t, Block *);
};

// A tracer that wants everything and does nothing.
inline int on_activity(uint32_t domain, uint32_t operation, void *data) {
  constexpr uint32_t kCommands = 2, kApi = 3, kCopy = 1;
  constexpr int kWanted = 0, kDeclined = -1;
  if (domain != kApi) return domain == kCommands && operation <= kCopy ? kWanted : kDeclined;
  static uint64_t calls;
  auto *block = static_cast<Block *>(data);
  block->correlation = ++calls;
  block->enter = block->exit = [](uint32_t, Block *) {};
  return kWanted;
}
