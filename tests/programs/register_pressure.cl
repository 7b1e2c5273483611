// Kernels with a spread of needs for registers, LDS and scratch. They are compiled, never run.

#define USES(name, ...) \
  kernel void name(void) { __asm volatile("" ::: __VA_ARGS__); }

kernel void empty(void) {}

USES(vgprs_8, "v7", "s9")
USES(vgprs_9, "v8", "s10")
USES(vgprs_41, "v40", "s33")
USES(vgprs_129, "v128", "s64")
USES(vgprs_256, "v255", "s95")

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
USES(accum_only, "a0")
USES(more_accum, "v8", "a31")
USES(fewer_accum, "v39", "a15")
USES(accum_after_128, "v130", "a60")
USES(every_register, "v255", "a255")
#endif

kernel void lds_and_scratch(global int* values, int index) {
  volatile local int shared[300];
  volatile int own[70];
  shared[index] = own[index] = values[0];
  values[1] = shared[values[2]] + own[values[3]];
}
