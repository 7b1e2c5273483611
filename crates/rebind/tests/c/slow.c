/* Stalls the loader between binding `answer` and its last write to the same GOT page. */
#include "check.h"

extern _Atomic int relocating;

static int zero(void) { return 0; }

static int (*resolve(void))(void) {
  relocating = 1;
  usleep(100000);
  return zero;
}

static int stalled(void) __attribute__((ifunc("resolve")));

int call(void) { return answer() + stalled(); }
