#include <time.h>

#define KEPT __attribute__((noipa))
/* Keeps the call before it from becoming a jump. */
#define NO_TAIL_CALL __asm__ volatile("")

static inline __attribute__((always_inline)) long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Counts CPU time, so that a loaded machine changes no proportion. It reads that clock seldom:
   each read lets the scheduler switch threads between ticks, which CPU-time timers miss. */
static inline __attribute__((always_inline)) void spin(long milliseconds) {
    long end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000, left;
    while ((left = end - now(CLOCK_THREAD_CPUTIME_ID)) > 0)
        for (long i = left / 2 + 20000; i > 0; i--) __asm__ volatile("");
}
