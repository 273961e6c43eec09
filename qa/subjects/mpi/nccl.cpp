// NCCL between MPI's ranks, set up as NCCL's manual shows.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>
#include <mpi.h>
#include <nccl.h>

namespace {

// Gives the sum of the ranks' numbers, counted from 1, less what it should be.
int AllReduce(bool counts_differ) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  EXPECT_EQ(cudaSetDevice(rank), cudaSuccess);
  ncclUniqueId id{};
  if (rank == 0) ncclGetUniqueId(&id);
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t communicator = nullptr;
  EXPECT_EQ(ncclCommInitRank(&communicator, size, id, rank), ncclSuccess);

  void* memory = nullptr;
  cudaMallocManaged(&memory, 2 * sizeof(int));
  int* data = static_cast<int*>(memory);
  *data = rank + 1;
  ncclAllReduce(data, data, counts_differ && rank == 1 ? 2 : 1, ncclInt, ncclSum, communicator,
                nullptr);
  cudaDeviceSynchronize();
  const int error = *data - size * (size + 1) / 2;
  cudaFree(memory);
  ncclCommDestroy(communicator);
  return error;
}

TEST(Nccl, Sums) { EXPECT_EQ(AllReduce(false), 0); }

TEST(Nccl, CountsDiffer) { AllReduce(true); }

}  // namespace
