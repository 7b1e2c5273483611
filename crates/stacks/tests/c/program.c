/* The first argument names a scenario. One that sees harm aborts. */
#define _GNU_SOURCE
#include "spin.h"
#include <alloca.h>
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* An allocator that holds a lock, which a sampler must never ask for on the same thread. */
static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
void *__libc_malloc(size_t);
void *malloc(size_t size) {
    pthread_mutex_lock(&heap);
    void *block = __libc_malloc(size);
    pthread_mutex_unlock(&heap);
    return block;
}

KEPT void heavy(void) { spin(300); }
KEPT void light(void) { spin(100); }
KEPT void brief(void) { spin(5); }

KEPT void descend(int depth, void (*leaf)(void)) {
    volatile char locals[200] = {0};
    depth > 1 ? descend(depth - 1, leaf) : leaf();
    (void)locals[0];
}

static void hot(void) {
    long began = now(CLOCK_BOOTTIME);
    descend(200, heavy);
    descend(3, light);
    printf("%ld %ld\n", began, now(CLOCK_BOOTTIME));
}

static void too_deep(void) { descend(1000, light); }

static void *named(void *work) {
    pthread_setname_np(pthread_self(), work == brief ? "brief" : work == light ? "a (b) c" : "rocsys-other");
    ((void (*)(void))work)();
    NO_TAIL_CALL;
    return NULL;
}

static void run_threads(int count, void *work) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) assert(!pthread_create(&threads[i], NULL, named, work));
    for (int i = 0; i < count; i++) assert(!pthread_join(threads[i], NULL));
}

KEPT void tracers_work(void) { spin(60); }

static void threads(void) {
    run_threads(3, light);
    run_threads(1, tracers_work);
}

static void short_threads(void) {
    for (int i = 0; i < 50; i++) run_threads(1, brief);
}

/* Its size is unknown, so it needs the frame pointer. */
KEPT void wait_with_frame_pointer(int bytes) {
    memset(alloca(bytes), 1, bytes);
    volatile char unwritten[2000];
    unwritten[0] = 0;
    assert(!poll(NULL, unwritten[0], 300));
}

KEPT void wait_plainly(void) { assert(!usleep(300000)); }

static void waits(void) {
    descend(5, light);
    wait_with_frame_pointer(getpid() % 2 + 64);
    wait_plainly();
}

static void system_calls(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    for (int round = 0; round < 100; round++) {
        spin(1);
        for (int i = 0; i < 4; i++) {
            assert(!nanosleep(&(struct timespec){0, 1000}, NULL));
            long end = now(CLOCK_REALTIME) + 20000;
            struct timespec until = {end / 1000000000, end % 1000000000};
            assert(sem_timedwait(&never, &until) && errno == ETIMEDOUT);
        }
        for (int i = 0; i < 2000; i++) assert(!poll(NULL, 0, 0));
        assert(!poll(NULL, 0, 1));
    }
}

static void use_plugin(const char *path, int milliseconds) {
    void *plugin = dlopen(path, RTLD_NOW);
    assert(plugin);
    int (*run)(int) = dlsym(plugin, "run");
    assert(run(milliseconds) == milliseconds);
    if (milliseconds) usleep(100000);
    dlclose(plugin);
}

static void plugins(void) {
    use_plugin("./first.so", 300);
    use_plugin("./second.so", 300);
}

static void *churn_on_thread(void *unused) {
    // Long enough for timers, which fire once in a tick of the kernel.
    long end = now(CLOCK_THREAD_CPUTIME_ID) + 200000000;
    for (int i = 0; now(CLOCK_THREAD_CPUTIME_ID) < end; i++)
        use_plugin(i % 2 ? "./first.so" : "./second.so", 0);
    return unused;
}

KEPT void in_child(void) { spin(50); }

static void churn(void) {
    pthread_t other;
    assert(dlopen("libstdc++.so.6", RTLD_NOW));
    pthread_create(&other, NULL, churn_on_thread, NULL);
    churn_on_thread(NULL);
    pthread_join(other, NULL);
    pthread_mutex_lock(&heap);
    spin(30);
    pid_t child = fork();
    pthread_mutex_unlock(&heap);
    if (!child) {
        in_child();
        execlp("true", "true", NULL);
    }
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void paused(void) {
    void (*set_paused)(bool) = dlsym(RTLD_DEFAULT, "stacks_pause");
    sigset_t all, before, pending;
    set_paused(true);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    tracers_work();
    sigpending(&pending);
    assert(sigisemptyset(&pending));
    sigprocmask(SIG_SETMASK, &before, NULL);
    set_paused(false);
    light();
}

static void on_signal(int number) {
    light();
    (void)number;
    NO_TAIL_CALL;
}

static void handler(void) {
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

KEPT void touch(void) {
    size_t bytes = 2000 * 4096;
    volatile char *pages = mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, bytes, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < bytes; i += 4096) pages[i] = 1;
}

int main(int count, char **arguments) {
    assert(count == 2);
#define SCENARIO(name) if (!strcmp(arguments[1], #name)) name()
    SCENARIO(hot);
    SCENARIO(too_deep);
    SCENARIO(threads);
    SCENARIO(short_threads);
    SCENARIO(waits);
    SCENARIO(system_calls);
    SCENARIO(plugins);
    SCENARIO(churn);
    SCENARIO(paused);
    SCENARIO(handler);
    SCENARIO(touch);
}
