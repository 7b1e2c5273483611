// Each kind of event, printing what ROCTx returns. With LOADED, the arguments are the ROCTx library
// and another to load.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "api.h"

#ifdef LOADED
static void* roctx;
#define CALL(name) ((__typeof__(&name))dlsym(roctx, #name))
#else
#define CALL(name) name
#endif

static void* stop(void* id) {
  CALL(roctxRangeStop)(*(uint64_t*)id);
  return NULL;
}

int main(int count, char** arguments) {
#ifdef LOADED
  if (count != 3 || !dlopen(arguments[2], RTLD_LAZY)) return 1;
  roctx = dlopen(arguments[1], RTLD_LAZY);
#else
  (void)count, (void)arguments;
#endif
  char text[16] = "outer";
  printf("push %d\n", CALL(roctxRangePushA)(text));
  strcpy(text, "inner \xc2\xb5");
  printf("push %d\n", CALL(roctxRangePushA)(text));
  CALL(roctxMarkA)("mark");
  printf("pop %d\n", CALL(roctxRangePop)());
  printf("pop %d\n", CALL(roctxRangePop)());

  uint64_t first = CALL(roctxRangeStartA)("first"), second = CALL(roctxRangeStartA)("second");
  printf("ids %lu %lu\n", first, second);
  CALL(roctxRangeStop)(first);
  pthread_t thread;
  if (pthread_create(&thread, NULL, stop, &second) || pthread_join(thread, NULL)) return 2;

  CALL(roctxRangeStop)(first);
  CALL(roctxRangeStop)(12345);
  CALL(roctxMarkA)(NULL);
  CALL(roctxRangePushA)(NULL);
  CALL(roctxRangePop)();
  CALL(roctxRangeStop)(CALL(roctxRangeStartA)(NULL));

  // The first ends the constructor's range, and so the destructor's pop is surplus too.
  for (int pop = 0; pop < 3; pop++) printf("pop %d\n", CALL(roctxRangePop)());
  errno = EDOM;
  CALL(roctxMarkA)("last");
  printf("errno %d\n", errno);
}
