// An MPI of no known family, whose handles cannot be read.
#include <stdlib.h>

int PMPI_Comm_rank(void) { abort(); }
int PMPI_Type_size_x(void) { abort(); }

long MPI_Rget_accumulate(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                         long j, long k, long l, long m) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l + 13 * m;
}
