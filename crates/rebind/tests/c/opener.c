#include "check.h"

int call(void) { return call_in(RTLD_DEFAULT, "answer"); }
int open_by_runpath(void) { return call_in(load("libtwo.so", RTLD_LAZY), "answer"); }
int open_by_origin(void) { return call_in(load("$ORIGIN/libthree.so", RTLD_LAZY), "answer"); }
