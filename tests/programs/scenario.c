// Takes the steps that its arguments name, and records through ROCTx, which needs no GPU.
// A thread's events are named "<thread>:<count>:", so that a missing or doubled one shows.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void roctxMarkA(const char*);
int roctxRangePushA(const char*);
int roctxRangePop(void);

enum { MAX_THREADS = 64, PADDING = 1000 };

// For each thread, how many events it has set about recording, and how many it has recorded.
static volatile struct { uint64_t begun, done; } own_counts[MAX_THREADS], *counts = own_counts;
static char** rest;
static long each;

static char* word(void) { return *rest++; }
static long number(void) { return atol(word()); }

static void check(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "scenario: %s (errno %d)\n", what, errno);
  _exit(99);
}

static void record(long thread, int padding) {
  char text[PADDING + 64];
  uint64_t count = counts[thread].begun++;
  int length = sprintf(text, "%ld:%lu:", thread, count);
  memset(text + length, 'x', padding);
  text[length + padding] = 0;
  errno = EDOM;
  if (count % 2) {
    roctxMarkA(text);
  } else {
    roctxRangePushA(text);
    roctxRangePop();
  }
  check(errno == EDOM, "errno changed");
  counts[thread].done++;
}

static void* record_each(void* thread) {
  for (long i = 0; i < each; i++) record((long)thread, 0);
  return NULL;
}

// The long texts of thread 1 lap its ring many times a second.
static void* record_for_ever(void* thread) {
  for (;;) {
    for (int i = 0; i < 8; i++) record((long)thread, (long)thread == 1 ? PADDING : 0);
    usleep(100);
  }
  return NULL;
}

static void start_threads(long threads, void* (*work)(void*), int join) {
  pthread_t ids[MAX_THREADS];
  for (long i = 1; i <= threads; i++) check(!pthread_create(&ids[i], NULL, work, (void*)i), "thread");
  for (long i = 1; join && i <= threads; i++) pthread_join(ids[i], NULL);
}

static void print_memory(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  check(fscanf(file, "%*d %ld", &pages) == 1, "statm");
  fclose(file);
  printf("rss %ld\n", pages * 4096);
}

static void print_state(void) {
  sigset_t mask, pending;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  sigpending(&pending);
  for (int signal = 1; signal < 32; signal++) {
    struct sigaction action;
    sigaction(signal, NULL, &action);
    printf("%d%d%d ", sigismember(&mask, signal), sigismember(&pending, signal),
           action.sa_handler == SIG_DFL);
  }
  for (int descriptor = 0; descriptor < 1024; descriptor++)
    if (fcntl(descriptor, F_GETFD) != -1) printf("fd%d ", descriptor);
  pid_t child = waitpid(-1, NULL, WNOHANG | __WALL);
  printf("child %d\n", child);
}

static void await_child(pid_t child) {
  int status;
  check(waitpid(child, &status, 0) == child, "waitpid");
  printf("child %d status %d\n", child, WEXITSTATUS(status));
}

// The shell prints its arguments, of which there are more than registers, and a variable.
static void exec_by(const char* how, char* path) {
#define ARGUMENTS \
  "sh", "-c", "echo $* $GIVEN", "sh", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", \
      "12", "13", "14", "15", "16", NULL
  char *argv[] = {ARGUMENTS}, *envp[] = {"GIVEN=given", NULL};
  if (!strcmp(how, "execv")) execv(path, argv);
  if (!strcmp(how, "execve")) execve(path, argv, envp);
  if (!strcmp(how, "execvp")) execvp(path, argv);
  if (!strcmp(how, "execvpe")) execvpe(path, argv, envp);
  if (!strcmp(how, "execl")) execl(path, ARGUMENTS);
  if (!strcmp(how, "execle")) execle(path, ARGUMENTS, envp);
  if (!strcmp(how, "execlp")) execlp(path, ARGUMENTS);
  if (!strcmp(how, "fexecve")) fexecve(open(path, O_RDONLY), argv, envp);
  if (!strcmp(how, "execveat")) execveat(AT_FDCWD, path, argv, envp, 0);
  printf("errno %d\n", errno);
}

static void die_by(const char* how) {
  if (!strcmp(how, "kill")) raise(SIGKILL);
  if (!strcmp(how, "term")) raise(SIGTERM);
  if (!strcmp(how, "segv")) *(volatile char*)mmap(NULL, 1, 0, MAP_PRIVATE | MAP_ANON, -1, 0) = 1;
  if (!strcmp(how, "abort")) abort();
  if (!strcmp(how, "exit")) exit(7);
  if (!strcmp(how, "_exit")) _exit(7);
  if (!strcmp(how, "_Exit")) _Exit(7);
  if (!strcmp(how, "quick_exit")) quick_exit(7);
  if (!strcmp(how, "pthread_exit")) pthread_exit(NULL);
  check(0, how);
}

static void ignore(int signal) { (void)signal; }
static void leave(int signal) { _exit(signal); }

static void set_timer(void (*handler)(int), long microseconds) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
  struct timeval period = {0, microseconds};
  setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static void allow_core(long is_allowed) {
  struct rlimit limit;
  getrlimit(RLIMIT_CORE, &limit);
  limit.rlim_cur = is_allowed ? limit.rlim_max : 0;
  setrlimit(RLIMIT_CORE, &limit);
}

static void slow_farewell(void) {
  usleep(700000);
  roctxMarkA("farewell");
  puts("farewell");
}

static void mark_file(const char* path) {
  static char text[8 << 20];
  FILE* file = fopen(path, "r");
  text[fread(text, 1, sizeof text - 1, file)] = 0;
  fclose(file);
  roctxMarkA(text);
}

static void pause_once(void) {
  ((int (*)(uint64_t))dlsym(RTLD_DEFAULT, "roctxProfilerPause"))(0);
  roctxMarkA("paused");
  ((int (*)(uint64_t))dlsym(RTLD_DEFAULT, "roctxProfilerResume"))(0);
}

static void take(const char* step) {
#define STEP(name) else if (!strcmp(step, name))
  pid_t child;
  char* exit_3[] = {"sh", "-c", "exit 3", NULL};
  if (!strcmp(step, "events")) each = number(), record_each(0);
  STEP("threads") {
    long threads = number();
    each = number();
    start_threads(threads, record_each, 1);
  }
  STEP("churn") {
    each = 2;
    for (long rounds = number(); rounds--;) start_threads(4, record_each, 1);
  }
  STEP("cycles") {
    long cycles = number();
    for (each = number(); cycles--; pause_once()) record_each(0);
  }
  STEP("detached") each = number(), start_threads(2, record_each, 0);
  STEP("busy") start_threads(number(), record_for_ever, 0);
  STEP("count-in") {
    int file = open(word(), O_RDWR | O_CREAT, 0600);
    check(!ftruncate(file, sizeof own_counts), "ftruncate");
    counts = mmap(NULL, sizeof own_counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  STEP("mark") roctxMarkA(word());
  STEP("mark-file") mark_file(word());
  STEP("push") roctxRangePushA(word());
  STEP("pop") roctxRangePop();
  STEP("say") puts(word());
  STEP("wait") check(getchar() == '\n', "stdin ended");
  STEP("memory") print_memory();
  STEP("state") print_state();
  STEP("clock") {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("clock %f\n", now.tv_sec + now.tv_nsec / 1e9);
  }
  STEP("chdir") check(!chdir(word()), "chdir");
  STEP("close-from") closefrom(number());
  STEP("open") printf("opened %d\n", open(word(), O_WRONLY | O_CREAT, 0600));
  STEP("file-limit") {
    rlim_t bytes = number();
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
  }
  STEP("core-limit") allow_core(number());
  STEP("timer") set_timer(ignore, 1000);
  STEP("exit-on-timer") set_timer(leave, number());
  STEP("slow-farewell") atexit(slow_farewell);
  STEP("fork") {
    // The child takes the steps up to "parent", and the parent those after it.
    if ((child = fork())) {
      while (strcmp(word(), "parent")) {}
      await_child(child);
    }
  }
  STEP("parent") _exit(0);
  STEP("vfork") {
    char* path = word();
    if (!(child = vfork())) execv(path, exit_3), _exit(4);
    await_child(child);
  }
  STEP("spawn") check(!posix_spawnp(&child, "sh", NULL, NULL, exit_3, environ), step), await_child(child);
  STEP("exec") {
    char* how = word();
    exec_by(how, word());
  }
  STEP("die") die_by(word());
  else check(0, step);
}

int main(int count, char** arguments) {
  (void)count;
  setlinebuf(stdout);
  allow_core(0);
  for (rest = arguments + 1; *rest;) take(word());
}
