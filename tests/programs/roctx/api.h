// ROCTx's functions. The old library has only the first five.
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
void roctxMarkA(const char* text);
int roctxRangePushA(const char* text);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char* text);
void roctxRangeStop(uint64_t id);

int roctxGetThreadId(uint64_t* thread);
int roctxProfilerPause(uint64_t thread);
int roctxProfilerResume(uint64_t thread);
int roctxNameOsThread(const char* name);
int roctxNameHipDevice(const char* name, int device);
int roctxNameHipStream(const char* name, const void* stream);
int roctxNameHsaAgent(const char* name, const void* agent);
#ifdef __cplusplus
}
#endif
