// The first argument names a scenario. One that gets a wrong result aborts.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, robust;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;

static pthread_t start(void *(*routine)(void *), long argument) {
    pthread_t thread;
    assert(!pthread_create(&thread, NULL, routine, (void *)argument));
    return thread;
}

static void *join(pthread_t thread) {
    void *result;
    assert(!pthread_join(thread, &result));
    return result;
}

static void *live(void *way) {
    if (way == (void *)1) pthread_setname_np(pthread_self(), "exits");
    pthread_barrier_wait(&barrier);
    if (way == (void *)1) pthread_exit((void *)11);
    if (way == (void *)2) pause();
    return (void *)10;
}

static void lives(void) {
    pthread_barrier_init(&barrier, NULL, 4);
    pthread_t threads[] = {start(live, 0), start(live, 1), start(live, 2)};
    pthread_setname_np(threads[0], "returns");
    pthread_setname_np(threads[2], "is cancelled");
    pthread_barrier_wait(&barrier);
    pthread_cancel(threads[2]);
    assert(join(threads[0]) == (void *)10 && join(threads[1]) == (void *)11);
    assert(join(threads[2]) == PTHREAD_CANCELED);
}

static void *hold(void *kind) {
    assert(!(kind == (void *)0   ? pthread_mutex_lock(&mutex)
             : kind == (void *)3 ? pthread_spin_lock(&spin)
                                 : pthread_rwlock_wrlock(&rwlock)));
    pthread_barrier_wait(&barrier);
    usleep(300000);
    assert(!(kind == (void *)0   ? pthread_mutex_unlock(&mutex)
             : kind == (void *)3 ? pthread_spin_unlock(&spin)
                                 : pthread_rwlock_unlock(&rwlock)));
    return NULL;
}

static void waits(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_spin_init(&spin, 0);
    for (int i = 0; i < 1000; i++) assert(!pthread_mutex_lock(&mutex) && !pthread_mutex_unlock(&mutex));
    for (long kind = 0; kind < 4; kind++) {
        pthread_t holder = start(hold, kind);
        pthread_barrier_wait(&barrier);
        if (kind == 0) assert(!pthread_mutex_lock(&mutex) && !pthread_mutex_unlock(&mutex));
        if (kind == 1) assert(!pthread_rwlock_rdlock(&rwlock) && !pthread_rwlock_unlock(&rwlock));
        if (kind == 2) assert(!pthread_rwlock_wrlock(&rwlock) && !pthread_rwlock_unlock(&rwlock));
        if (kind == 3) assert(!pthread_spin_lock(&spin) && !pthread_spin_unlock(&spin));
        join(holder);
    }
    printf("%lu\n", (unsigned long)&mutex);
}

static void *die_holding(void *unused) { return pthread_mutex_lock(&robust), unused; }

static void results(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    join(start(die_holding, 0));
    assert(pthread_mutex_lock(&robust) == EOWNERDEAD && !pthread_mutex_unlock(&robust));
    for (int i = 0; i < 3; i++) assert(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);

    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    assert(!pthread_mutex_lock(&checked) && pthread_mutex_lock(&checked) == EDEADLK);
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    assert(!pthread_mutex_lock(&recursive) && !pthread_mutex_lock(&recursive));
    assert(!pthread_mutex_unlock(&recursive) && !pthread_mutex_unlock(&recursive));
    assert(pthread_mutex_unlock(&recursive) == EPERM);

    errno = EILSEQ;
    struct timespec past = {1, 0}, invalid = {1, -1};
    assert(!pthread_mutex_timedlock(&mutex, &past) && pthread_mutex_timedlock(&mutex, &past) == ETIMEDOUT);
    assert(pthread_rwlock_timedwrlock(&rwlock, &invalid) == EINVAL);
    assert(pthread_rwlock_clockwrlock(&rwlock, CLOCK_BOOTTIME, &past) == EINVAL);
    assert(!pthread_rwlock_wrlock(&rwlock) && pthread_rwlock_rdlock(&rwlock) == EDEADLK);
    assert(errno == EILSEQ);
}

static void on_alarm(int number) {
    (void)number;
    pthread_spin_lock(&spin);
    pthread_spin_unlock(&spin);
}

static void signals(void) {
    pthread_spin_init(&spin, 0);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int i = 0; i < 20000; i++) assert(!pthread_mutex_lock(&mutex) && !pthread_mutex_unlock(&mutex));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

int main(int count, char **arguments) {
    assert(count == 2);
#define SCENARIO(name) if (!strcmp(arguments[1], #name)) name()
    SCENARIO(lives);
    SCENARIO(waits);
    SCENARIO(results);
    SCENARIO(signals);
}
