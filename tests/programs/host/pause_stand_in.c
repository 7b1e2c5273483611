// No packaged ROCTx has these.
#include <stdint.h>

int roctxProfilerPause(uint64_t thread) { return (void)thread, 0; }
int roctxProfilerResume(uint64_t thread) { return (void)thread, 0; }
