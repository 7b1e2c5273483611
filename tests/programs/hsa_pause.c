// Stands in for the newer ROCTx library, which no stack has, so that hsa_dispatch.cpp can pause.
int roctxProfilerPause(unsigned long thread) { return (void)thread, 0; }
int roctxProfilerResume(unsigned long thread) { return (void)thread, 0; }
