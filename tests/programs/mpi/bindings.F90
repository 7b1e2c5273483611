! The same calls through each of MPI's three Fortran bindings, on two ranks.
program bindings
#ifdef F08
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
  type(MPI_Comm) :: copy
#else
#ifdef MODULE
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: request, copy
#endif
  integer :: rank, error, numbers(100)

  numbers = 1
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  if (rank == 0) then
    call MPI_Send(numbers, 5, MPI_INTEGER, 1, 7, copy, error)
  else
    call MPI_Irecv(numbers, 100, MPI_INTEGER, MPI_ANY_SOURCE, 7, copy, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end if
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, numbers, 3, MPI_INTEGER, copy, error)
  call MPI_Finalize(error)
end program
