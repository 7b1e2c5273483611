// A function of libnuma and one of libva, doing nothing. Their own time would hide the wrapper's.
#include <stddef.h>

void numa_tonode_memory(void *start, size_t size, int node) { (void)start, (void)size, (void)node; }

int vaRenderPicture(void *display, unsigned context, void *buffers, int count) {
  return (void)display, (void)context, (void)buffers, (void)count, 0;
}
