// In the test Ring.Middle, the last rank does what $TROUBLE says.
#include <gtest/gtest.h>
#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

class Ring : public testing::Test {
 protected:
  Ring() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    std::ofstream(Variable("LOG"), std::ios::app) << std::to_string(getpid()) + " " +
                                                         std::to_string(size_) + " " +
                                                         Variable("CUDA_VISIBLE_DEVICES") + "\n";
  }

  static void TearDownTestSuite() {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    EXPECT_FALSE(rank == 1 && Variable("TROUBLE") == "tear_down") << "untidy";
  }

  void SumRanks() {
    int sum = 0;
    MPI_Allreduce(&rank_, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(sum, size_ * (size_ - 1) / 2);
  }

  int rank_ = 0;
  int size_ = 0;
};

TEST_F(Ring, First) { SumRanks(); }

TEST_F(Ring, Middle) {
  const std::string trouble = rank_ == size_ - 1 ? Variable("TROUBLE") : "";
  ASSERT_NE(trouble, "fail_before");
  if (trouble == "crash") std::raise(SIGSEGV);
  if (trouble == "exit") _exit(0);
  if (trouble == "abort") MPI_Abort(MPI_COMM_WORLD, 7);
  SumRanks();
  EXPECT_NE(trouble, "fail_after");
  if (trouble == "hang") sleep(600);
  if (trouble == "skip") GTEST_SKIP() << "not on this one";
}

TEST_F(Ring, Last) { SumRanks(); }

}  // namespace
