// ROCTx's functions, doing nothing. No packaged ROCTx has the pause.
#include <stdint.h>

int roctxRangePushA(const char *text) { return (void)text, 0; }
int roctxRangePop(void) { return 0; }
int roctxProfilerPause(uint64_t thread) { return (void)thread, 0; }
