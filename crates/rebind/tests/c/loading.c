/* Scenarios for a program that opens its libraries. libone.so answers 1, libtwo.so 2, and so on;
   libcallone.so calls libone.so. */
#include "check.h"
#include <sys/mman.h>
#include <sys/wait.h>

int answer(void) __attribute__((weak));

#ifdef SCENARIO_constructor
int main(void) {
  void *caller = load("./libcaller.so", RTLD_LAZY | RTLD_LOCAL);
  EQUAL(call_in(caller, "call_in_constructor"), EXPECTED);
  EQUAL(call_in(caller, "call"), WRAPPED + 1);
  EQUAL(dlsym(RTLD_DEFAULT, "answer"), 0);
}
#endif

#ifdef SCENARIO_handle
int main(void) {
  void *one = load("./libone.so", RTLD_LAZY);
  EQUAL(call_in(one, "answer"), WRAPPED + 1);
  EQUAL(identity_behind(0), 1);
  Dl_info info;
  CHECK(dladdr(dlsym(one, "answer"), &info));
  EQUAL(strcmp(info.dli_fname, "./libone.so"), 0);
  EQUAL(strcmp(info.dli_sname, "answer"), 0);
}
#endif

#ifdef SCENARIO_versions
int old_signal(pthread_cond_t *);
__asm__(".symver old_signal, pthread_cond_signal@GLIBC_2.2.5");

/* Only the old version allocates, and keeps the pointer in the first word. */
static int allocates(int (*function)(pthread_cond_t *)) {
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  void *first;
  EQUAL(function(&condition), 0);
  EQUAL(take_signals(), 1);
  memcpy(&first, &condition, sizeof first);
  return first != NULL;
}

int main(void) {
  void *libc = load("libpthread.so.0", RTLD_LAZY);
  EQUAL(allocates(old_signal), 1);
  EQUAL(allocates(pthread_cond_signal), 0);
  EQUAL(allocates(dlvsym(libc, "pthread_cond_signal", "GLIBC_2.2.5")), 1);
  EQUAL(allocates(dlvsym(libc, "pthread_cond_signal", "GLIBC_2.3.2")), 0);
}
#endif

#ifdef SCENARIO_caller
int main(void) {
  void *opener = load("./private/libopener.so", RTLD_LAZY);
  EQUAL(dlopen("libtwo.so", RTLD_LAZY), 0);
  EQUAL(call_in(opener, "open_by_runpath"), WRAPPED + 2);
  EQUAL(call_in(opener, "open_by_origin"), WRAPPED + 3);
  EQUAL(call_in(opener, "call"), WRAPPED + 1);
  EQUAL(dlsym(RTLD_DEFAULT, "answer"), 0);
}
#endif

#ifdef SCENARIO_errors
int main(void) {
  EQUAL(dlopen("./absent.so", RTLD_LAZY), 0);
  errno = EDOM;
  install_hooks();
  EQUAL(errno, EDOM);
  CHECK(strstr(dlerror(), "absent.so"));
  EQUAL(dlopen("./missing.so", RTLD_LAZY), 0);
  CHECK(strstr(dlerror(), "missing.so"));
  EQUAL(dlsym(RTLD_NEXT, "answer"), 0);
  CHECK(strstr(dlerror(), "program: undefined symbol: answer"));
  errno = EDOM;
  CHECK(dlsym(load("./libone.so", RTLD_LAZY), "answer"));
  EQUAL(errno, EDOM);
  EQUAL(dlerror(), 0);
}
#endif

#ifdef SCENARIO_absent
int main(void) {
  EQUAL(answer, 0);
  EQUAL(dlsym(RTLD_DEFAULT, "answer"), 0);
  EQUAL(dlopen("./libone.so", RTLD_LAZY | RTLD_NOLOAD), 0);
  load("./libone.so", RTLD_LAZY | RTLD_LOCAL);
  EQUAL(answer, 0);
  EQUAL(dlsym(RTLD_DEFAULT, "answer"), 0);
  EQUAL(dlsym(load("libc.so.6", RTLD_LAZY), "answer"), 0);
  EQUAL(dlopen("./libunlinked.so", RTLD_NOW), 0);
}
#endif

#ifdef SCENARIO_copies
int main(void) {
  void *one = load("./libcallone.so", RTLD_LAZY), *two = load("./libcalltwo.so", RTLD_NOW);
  void *three = load("./libthree.so", RTLD_LAZY);
  EQUAL(answer_was_missed(), 0);
  void *four = load("./libfour.so", RTLD_LAZY);
  EQUAL(call_in(one, "call"), WRAPPED + 1);
  EQUAL(call_in(two, "call"), WRAPPED + 2);
  EQUAL(call_in(three, "answer"), WRAPPED + 3);
  EQUAL(call_in(four, "answer"), 4);
  EQUAL(answer_was_missed(), 1);
  EQUAL(identity_behind(1), 2);
}
#endif

#ifdef SCENARIO_scopes
int main(void) {
  void *unlinked = load("./libunlinked.so", RTLD_LAZY), *shadowed = load("./libcallone.so", RTLD_LAZY);
  void *global = load("./libthree.so", RTLD_LAZY | RTLD_GLOBAL);
  EQUAL(call_in(unlinked, "call"), WRAPPED + 3);
  EQUAL(call_in(shadowed, "call"), WRAPPED + 3);
  EQUAL(call_in(load("./libcalltwo.so", RTLD_LAZY | RTLD_DEEPBIND), "call"), WRAPPED + 2);
  /* The loader knows that the library is still in use. */
  dlclose(global);
  EQUAL(call_in(unlinked, "call"), WRAPPED + 3);
}
#endif

#ifdef SCENARIO_reload
int main(void) {
  for (int round = 0; round < 24; round++) {
    int two = round % 4 == 3;
    void *caller = load(two ? "./libcalltwo.so" : "./libcallone.so", RTLD_NOW);
    EQUAL(call_in(caller, "call"), WRAPPED + 1 + two);
    EQUAL(identity_behind(0), 1 + two);
    Dl_info info;
    CHECK(dladdr(dlsym(caller, "identity"), &info));
    dlclose(caller);
    /* Every third time, keep the library from returning to its address. */
    if (round % 3 == 0)
      EQUAL(mmap(info.dli_fbase, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), info.dli_fbase);
  }
}
#endif

#ifdef SCENARIO_threads
static _Atomic int installed;

static void *churn(void *two) {
  for (int checked = 0; checked < 300;) {
    int wrapped = installed;
    void *caller = load(two ? "./libcalltwo.so" : "./libcallone.so", two ? RTLD_NOW : RTLD_LAZY);
    int result = call_in(caller, "call");
    EQUAL(wrapped ? result : WRAPPED + result % WRAPPED, WRAPPED + (two ? 2 : 1));
    dlclose(caller);
    checked += wrapped;
  }
  return NULL;
}

int main(void) {
  pthread_t threads[4];
  for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, churn, (void *)(i % 2));
  usleep(5000);
  install_hooks();
  installed = 1;
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
#endif

#ifdef SCENARIO_relocating
_Atomic int relocating;

static void *open_slow(void *path) { return load(path, RTLD_NOW); }

int main(void) {
  pthread_t thread;
  void *slow;
  pthread_create(&thread, NULL, open_slow, "./libslow.so");
  while (!relocating) usleep(100);
  install_hooks();
  pthread_join(thread, &slow);
  EQUAL(call_in(slow, "call"), WRAPPED + 1);
}
#endif

#ifdef SCENARIO_fork
static void *rescan(void *unused) {
  for (;;) install_hooks();
  return unused;
}

int main(void) {
  void *one = load("./libcallone.so", RTLD_LAZY);
  pthread_t thread;
  pthread_create(&thread, NULL, rescan, NULL);
  for (int round = 0; round < 50; round++) {
    int status;
    if (fork() == 0) {
      alarm(20);
      EQUAL(call_in(one, "call"), WRAPPED + 1);
      EQUAL(call_in(load("./libcalltwo.so", RTLD_NOW), "call"), WRAPPED + 2);
      _exit(0);
    }
    wait(&status);
    EQUAL(status, 0);
  }
  _exit(0);
}
#endif

#ifdef SCENARIO_listener
int main(void) {
  load("./libthree.so", RTLD_LAZY);
  start_listening();
  EQUAL(take_last_heard(), 3);
  load("./libthree.so", RTLD_LAZY);
  EQUAL(take_last_heard(), 0);
  for (int round = 0; round < 2; round++) {
    void *caller = load("./libcalltwo.so", RTLD_LAZY);
    EQUAL(take_last_heard(), 2);
    EQUAL(call_in(caller, "call"), WRAPPED + 2);
    dlclose(caller);
  }
}
#endif

#ifdef SCENARIO_inert
int main(void) {
  Dl_info info;
  EQUAL(call_in(load("./libcallone.so", RTLD_LAZY), "call"), 1);
  CHECK(dladdr(dlopen, &info));
  CHECK((char *)dlopen > (char *)info.dli_fbase && (char *)dlopen < (char *)stdin);
}
#endif
