// usage: wrappers pthread|lock|numa|vaapi
// One cheap call for each of the host's wrappers.
#include <pthread.h>

#include <string_view>

#include "rounds.hpp"

extern "C" {
void numa_tonode_memory(void *start, size_t size, int node);
int vaRenderPicture(void *display, unsigned context, void *buffers, int count);
}

int main(int, char **arguments) {
  const std::string_view source = arguments[1];
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  if (source == "pthread") {
    // A thread cannot join itself, which glibc sees without a system call.
    bench::serve([self = pthread_self()](uint64_t) { pthread_join(self, nullptr); });
  } else if (source == "lock") {
    // glibc leaves out the atomic instructions until a process has had a second thread.
    std::thread([] {}).join();
    bench::serve([](uint64_t id) { id % 2 ? pthread_mutex_lock(&mutex) : pthread_mutex_unlock(&mutex); });
  } else if (source == "numa") {
    bench::serve([](uint64_t id) {
      const bench::Arguments with(id);
      numa_tonode_memory(with.value, 4096 << with.source, with.destination);
    });
  } else {
    bench::serve([](uint64_t id) {
      const bench::Arguments with(id);
      vaRenderPicture(&mutex, with.source, with.value, with.destination);
    });
  }
}
