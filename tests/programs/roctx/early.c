// A library that opens a range before `main`, and closes it after.
#include "api.h"

__attribute__((constructor)) static void start(void) { roctxRangePushA("constructor"); }
__attribute__((destructor)) static void finish(void) { roctxRangePop(); }
