// Threads that allocate from a heap that takes a second lock while it holds the first.
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER, regions = PTHREAD_MUTEX_INITIALIZER;

static void visit_regions(void) {
    pthread_mutex_lock(&regions);
    sched_yield();
    pthread_mutex_unlock(&regions);
}

static void enter(size_t size) {
    pthread_mutex_lock(&heap);
    if (size == 4242) visit_regions();
}

static void *leave(void *block) { return pthread_mutex_unlock(&heap), block; }

void *malloc(size_t size) { return enter(size), leave(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return enter(size), leave(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return enter(size), leave(__libc_realloc(block, size)); }
void free(void *block) { enter(0), __libc_free(block), leave(NULL); }

static void *work(void *unused) {
    for (int i = 0; i < 30; i++) {
        void *volatile block = malloc(4242);
        free(block);
        visit_regions();
    }
    return unused;
}

int main(void) {
    for (int round = 0; round < 3; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) assert(!pthread_create(&threads[i], NULL, work, NULL));
        for (int i = 0; i < 4; i++) assert(!pthread_join(threads[i], NULL));
    }
}
