#include <assert.h>
#include <errno.h>
#include <numa.h>
#include <numaif.h>
#include <stdio.h>

int main(void) {
    void *block = numa_alloc_onnode(8192, 0);
    assert(mbind(block, 8192, 99, NULL, 0, 0) == -1 && errno);
    numa_free(block, 8192);
    printf("%lu\n", (unsigned long)block);
}
