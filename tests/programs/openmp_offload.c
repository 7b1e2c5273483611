// Three target regions, each with an array that is copied there and back.
#include <stdio.h>

enum { COUNT = 1 << 20 };
static float numbers[COUNT];

int main(void) {
  float* data = numbers;
  for (int round = 0; round < 3; round++) {
#pragma omp target teams distribute parallel for map(tofrom : data[0 : COUNT])
    for (int i = 0; i < COUNT; i++) data[i] += 1;
  }
  puts("done");
}
