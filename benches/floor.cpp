// usage: floor [record]
// The floor, or with no argument the bare loop, whose cost is taken off each baseline.
#include "floor.hpp"

int main(int count, char **) {
  if (count > 1) {
    bench::serve([](uint64_t id) { bench::record_floor(id, bench::Arguments(id), [] {}); });
  } else {
    bench::serve([](uint64_t id) {
      const bench::Arguments arguments(id);
      bench::keep(arguments.value);
      bench::keep(arguments.source);
      bench::keep(arguments.destination);
    });
  }
}
