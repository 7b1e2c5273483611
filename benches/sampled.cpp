// usage: sampled DEPTH
// Arithmetic at the top of a stack of that many calls.
#include <cstdlib>

#include "rounds.hpp"

__attribute__((noipa)) void descend(int depth) {
  volatile char locals[200] = {};
  if (depth > 1) {
    descend(depth - 1);
  } else {
    bench::serve([](uint64_t id) {
      for (int i = 0; i < 500; i++) bench::keep(id *= id);
    });
  }
  (void)locals[0];
}

int main(int, char **arguments) { descend(atoi(arguments[1])); }
