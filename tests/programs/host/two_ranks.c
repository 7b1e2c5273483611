#include <assert.h>
#include <mpi.h>

int main(void) {
    int provided, one = 1, sum = 0;
    MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &provided);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    assert(sum == 2);
    return MPI_Finalize();
}
