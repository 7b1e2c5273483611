// Stands in for the two functions of the newer ROCTx that libroctx64 lacks.
#include <stdint.h>

int roctxProfilerPause(uint64_t thread) { return (void)thread, 0; }
int roctxProfilerResume(uint64_t thread) { return (void)thread, 0; }
