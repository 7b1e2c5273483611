// Stands in for the new ROCTx library, which no package has. With no tool attached, that one too
// only counts.
#define _GNU_SOURCE
#include <stdatomic.h>
#include <unistd.h>

#include "api.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static _Thread_local int depth;
static _Atomic uint64_t started;

void roctxMarkA(const char* text) {}
int roctxRangePushA(const char* text) { return depth++; }
int roctxRangePop(void) { return depth ? --depth : -1; }
uint64_t roctxRangeStartA(const char* text) { return ++started; }
void roctxRangeStop(uint64_t id) {}

int roctxGetThreadId(uint64_t* thread) {
  *thread = gettid();
  return 0;
}
int roctxProfilerPause(uint64_t thread) { return 0; }
int roctxProfilerResume(uint64_t thread) { return 0; }
int roctxNameOsThread(const char* name) { return 0; }
int roctxNameHipDevice(const char* name, int device) { return 0; }
int roctxNameHipStream(const char* name, const void* stream) { return 0; }
int roctxNameHsaAgent(const char* name, const void* agent) { return 0; }
