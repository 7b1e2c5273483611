// Makes calls of every kind on four ranks. Each case has its own tag, and each message a size that
// no other with its tag has. An argument that MPI ignores is given a value that it would refuse.
#include <assert.h>
#include <mpi.h>
#include <stdint.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define BAD_TYPE ((MPI_Datatype)(intptr_t)0x8c0ffff0)

static int *volatile bad_counts = (int *)8;
static int rank, next, previous, out[4096], in[4096];

static void blocking(void) {
  MPI_Datatype triple;
  MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
  MPI_Type_commit(&triple);
  MPI_Status status;
  if (rank % 2 == 0) {
    MPI_Send(out, 1, MPI_INT, next, 1, WORLD);
    MPI_Ssend(out, 2, triple, next, 1, WORLD);
    MPI_Send(out, 3, MPI_INT, next, 2, WORLD);
  } else {
    MPI_Recv(in, 100, MPI_INT, previous, 1, WORLD, &status);
    assert(status.MPI_SOURCE == previous);
    MPI_Recv(in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in, 100, MPI_INT, previous, 2, WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(WORLD);
  MPI_Send(out, 5, MPI_INT, MPI_PROC_NULL, 3, WORLD);
  MPI_Recv(in, 5, MPI_INT, MPI_PROC_NULL, 3, WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(out, 1 + rank, MPI_INT, next, 4, in, 100, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &status);
  MPI_Sendrecv_replace(in, 7, MPI_INT, next, 5, previous, 5, WORLD, MPI_STATUS_IGNORE);
}

// The array holds the receives in the reverse of the order in which they were posted.
static void nonblocking(int tag, int source) {
  MPI_Request sends[3], receives[3];
  MPI_Status statuses[3];
  int flag = 0, index, indices[3], count;
  for (int i = 0; i < 3; i++) MPI_Irecv(in + 100 * i, 100, MPI_INT, source, tag, WORLD, &receives[2 - i]);
  for (int i = 0; i < 3; i++) MPI_Isend(out, 1 + i, MPI_INT, next, tag, WORLD, &sends[i]);
  MPI_Waitall(3, sends, statuses);
  for (int left = 3; left > 0;) {
    switch (tag) {
      case 10: MPI_Wait(&receives[3 - left], MPI_STATUS_IGNORE), left--; break;
      case 11: MPI_Test(&receives[3 - left], &flag, statuses), left -= flag; break;
      case 12: MPI_Waitany(3, receives, &index, MPI_STATUS_IGNORE), left--; break;
      case 13: MPI_Testany(3, receives, &index, &flag, statuses), left -= flag; break;
      case 14: MPI_Waitsome(3, receives, &count, indices, statuses), left -= count; break;
      case 15: MPI_Testsome(3, receives, &count, indices, statuses), left -= count; break;
      case 16: MPI_Testall(3, receives, &flag, statuses), left -= 3 * flag; break;
      default: {
        MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
        MPI_Waitall(3, receives, ignored), left = 0;
      }
    }
    // Polling without a pause would fill the trace.
    if (left > 0 && !flag) usleep(1000);
  }
}

static void persistent_matched_and_cancelled(void) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Recv_init(in, 100, MPI_INT, previous, 20, WORLD, &requests[0]);
  MPI_Send_init(out, 9, MPI_INT, next, 20, WORLD, &requests[1]);
  for (int i = 0; i < 3; i++) MPI_Startall(2, requests), MPI_Waitall(2, requests, statuses);
  MPI_Waitall(2, requests, statuses);
  for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);

  MPI_Message first, second;
  for (int i = 0; i < 2; i++) MPI_Isend(out, 1 + i, MPI_INT, next, 21, WORLD, &requests[i]);
  MPI_Mprobe(MPI_ANY_SOURCE, 21, WORLD, &first, MPI_STATUS_IGNORE);
  MPI_Mprobe(previous, 21, WORLD, &second, statuses);
  MPI_Mrecv(in, 100, MPI_INT, &second, MPI_STATUS_IGNORE);
  MPI_Waitall(2, requests, statuses);
  MPI_Imrecv(in, 100, MPI_INT, &first, requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);

  MPI_Irecv(in, 100, MPI_INT, previous, 22, WORLD, requests);
  MPI_Cancel(requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 22, WORLD) != MPI_SUCCESS);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Sendrecv(out, 1, MPI_INT, next, 22, in, 1, MPI_INT, previous, 22, WORLD, statuses);
}

static void collectives(void) {
  const int counts[] = {1, 2, 3, 4}, places[] = {0, 32, 64, 96};
  const int own[] = {rank + 1, rank + 1, rank + 1, rank + 1};
  const MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
  MPI_Request request;
  MPI_Bcast(out, 10, MPI_INT, 1, WORLD);
  MPI_Reduce(out, in, 11, MPI_INT, MPI_SUM, 1, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, in, 12, MPI_INT, MPI_SUM, WORLD);
  if (rank == 1) {
    MPI_Gather(MPI_IN_PLACE, 99, BAD_TYPE, in, 2, MPI_INT, 1, WORLD);
    MPI_Scatterv(out, counts, places, MPI_INT, MPI_IN_PLACE, 99, BAD_TYPE, 1, WORLD);
  } else {
    MPI_Gather(out, 2, MPI_INT, 0, 99, BAD_TYPE, 1, WORLD);
    MPI_Scatterv(0, bad_counts, bad_counts, BAD_TYPE, in, rank + 1, MPI_INT, 1, WORLD);
  }
  MPI_Allgatherv(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, WORLD);
  MPI_Alltoallw(out, counts, places, types, in, own, places, types, WORLD);
  MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
  MPI_Ialltoall(out, 3, MPI_INT, in, 3, MPI_INT, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allreduce_init(out, in, 5, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  for (int i = 0; i < 2; i++) MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}

static void communicators(void) {
  MPI_Comm half, copy, inter, ring, pair;
  MPI_Group group;
  const int four = 4, periodic = 1;
  MPI_Comm_split(WORLD, rank % 2, rank, &half);
  MPI_Comm_dup(half, &copy);
  MPI_Comm_group(half, &group);
  MPI_Comm_create_group(WORLD, group, 0, &pair);
  MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 99, &inter);
  MPI_Cart_create(WORLD, 1, &four, &periodic, 0, &ring);
  const MPI_Comm pairs[] = {half, copy, pair, inter};
  for (int i = 0; i < 4; i++) {
    const int peer = 1 - rank / 2;
    MPI_Sendrecv(out, 1 + rank, MPI_INT, peer, 30 + i, in, 9, MPI_INT, peer, 30 + i, pairs[i], MPI_STATUS_IGNORE);
  }
  MPI_Neighbor_allgather(out, 2, MPI_INT, in, 2, MPI_INT, ring);
  MPI_Comm_free(&copy);
}

static void windows_and_files(void) {
  MPI_Win window;
  int *memory;
  MPI_Win_allocate(400, 4, MPI_INFO_NULL, WORLD, &memory, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 6, MPI_INT, next, 0, 6, MPI_INT, window);
  MPI_Get(in, 7, MPI_INT, next, 10, 7, MPI_INT, window);
  MPI_Get_accumulate(0, 0, MPI_DATATYPE_NULL, in + 10, 8, MPI_INT, next, 20, 8, MPI_INT, MPI_NO_OP, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);

  MPI_File file;
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(WORLD);
  MPI_File_read_at(file, 120, in, 100, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

int main(void) {
  MPI_Init(0, 0);
  MPI_Comm_rank(WORLD, &rank);
  next = (rank + 1) % 4, previous = (rank + 3) % 4;
  blocking();
  for (int tag = 10; tag < 18; tag++) nonblocking(tag, tag < 16 ? previous : MPI_ANY_SOURCE);
  persistent_matched_and_cancelled();
  collectives();
  communicators();
  windows_and_files();
  return MPI_Finalize();
}
