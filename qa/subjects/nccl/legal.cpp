// Correct NCCL code, which must give the right values and no finding.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "world.h"

namespace {

using namespace std::chrono_literals;

class Legal : public World {
 protected:
  // The expected values are for the inputs 2, 3 and 7, in the order of ncclRedOp_t.
  template <typename T>
  void CheckReductions(ncclDataType_t type, std::vector<double> expected = {12, 42, 7, 2, 4},
                       std::vector<double> inputs = {2, 3, 7}) {
    for (int op = 0; op < ncclNumOps; ++op) {
      for (const Rank& rank : ranks) {
        const auto value = static_cast<T>(inputs[rank.index]);
        cudaMemcpyAsync(rank.in, &value, sizeof value, cudaMemcpyDefault, rank.stream);
      }
      Grouped([&](Rank& r) {
        ncclAllReduce(r.in, r.out, 1, type, static_cast<ncclRedOp_t>(op), r.comm, r.stream);
      });
      Wait();
      for (const Rank& rank : ranks) {
        T value{};
        cudaMemcpy(&value, rank.out, sizeof value, cudaMemcpyDefault);
        EXPECT_EQ(static_cast<double>(value), expected[op]) << "type " << type << ", op " << op;
      }
    }
  }

  static int Input(int rank, size_t i) { return static_cast<int>(i * 7) + rank; }
  static int Total(size_t i) { return Input(0, i) + Input(1, i) + Input(2, i); }

  // In place, the smaller buffer is the rank's own block of the larger.
  struct Shape {
    int blocks_in;
    int blocks_out;
    int only_rank = -1;  // The one rank that gets a result.
    bool in_place_too = true;
  };
  using Call = std::function<ncclResult_t(const Rank&, const int*, int*, size_t)>;
  using Expected = std::function<int(int rank, size_t i, size_t count)>;

  void Check(Shape shape, const Call& call, const Expected& expected) {
    for (const size_t count : {0, 1, 1001, 70'001}) {
      Check(shape, call, expected, count, false);
      if (shape.in_place_too) Check(shape, call, expected, count, true);
    }
  }

  void Check(Shape shape, const Call& call, const Expected& expected, size_t count, bool in_place) {
    const auto at = [&](const Rank& rank, char* own, int blocks, int other_blocks) {
      return reinterpret_cast<int*>(in_place ? rank.in : own) +
             (in_place && blocks < other_blocks ? rank.index * count : 0);
    };
    const auto in = [&](const Rank& r) { return at(r, r.in, shape.blocks_in, shape.blocks_out); };
    const auto out = [&](const Rank& r) { return at(r, r.out, shape.blocks_out, shape.blocks_in); };
    for (const Rank& rank : ranks) {
      std::vector<int> values(count * shape.blocks_in);
      for (size_t i = 0; i < values.size(); ++i) values[i] = Input(rank.index, i);
      cudaMemsetAsync(rank.out, 0, (count * shape.blocks_out + 1) * sizeof(int), rank.stream);
      Put(rank, in(rank), values);
    }
    Grouped([&](Rank& rank) { EXPECT_EQ(call(rank, in(rank), out(rank), count), ncclSuccess); });
    for (const Rank& rank : ranks) {
      if (shape.only_rank >= 0 && shape.only_rank != rank.index) continue;
      const auto values = Get<int>(rank, out(rank), count * shape.blocks_out + 1);
      size_t right = 0;
      while (right + 1 < values.size() && values[right] == expected(rank.index, right, count)) {
        ++right;
      }
      EXPECT_EQ(right + 1, values.size()) << "rank " << rank.index << ", in place " << in_place;
      EXPECT_TRUE(in_place || values.back() == 0) << "wrote past the end";
    }
  }
};

TEST_F(Legal, EveryTypeAndReduction) {
  CheckReductions<std::int8_t>(ncclInt8);
  CheckReductions<std::uint8_t>(ncclUint8);
  CheckReductions<std::int32_t>(ncclInt32);
  CheckReductions<std::uint32_t>(ncclUint32);
  CheckReductions<std::int64_t>(ncclInt64);
  CheckReductions<std::uint64_t>(ncclUint64);
  CheckReductions<__half>(ncclHalf);
  CheckReductions<float>(ncclFloat);
  CheckReductions<double>(ncclDouble);
  CheckReductions<__nv_bfloat16>(ncclBfloat16);
  CheckReductions<__nv_fp8_e4m3>(ncclFloat8e4m3, {6, 6, 3, 1, 2}, {1, 2, 3});
  CheckReductions<__nv_fp8_e5m2>(ncclFloat8e5m2, {6, 6, 3, 1, 2}, {1, 2, 3});
}

TEST_F(Legal, SignsWrappingAndFractions) {
  CheckReductions<std::int32_t>(ncclInt32, {-8, 42, 2, -7, -2}, {2, -3, -7});
  CheckReductions<std::uint8_t>(ncclUint8, {45, 32, 200, 1, 15}, {200, 100, 1});
  CheckReductions<__half>(ncclHalf, {0.75, -0.9375, 1.5, -1.25, 0.25}, {1.5, -1.25, 0.5});
}

// Rank 0's scalar is in device memory, and is written after its reduction was created.
TEST_F(Legal, EachRankScalesItsOwnInput) {
  Grouped([](Rank& r) {
    int immediate = 10 * r.index;
    void* scalar = r.index == 0 ? static_cast<void*>(r.in + 64) : &immediate;
    ncclRedOp_t op = ncclSum;
    ncclRedOpCreatePreMulSum(&op, scalar, ncclInt,
                             r.index == 0 ? ncclScalarDevice : ncclScalarHostImmediate, r.comm);
    immediate = 0;
    Put<int>(r, r.in + 64, {-1});
    Put<int>(r, r.in, {r.index + 1, 1});
    EXPECT_EQ(ncclAllReduce(r.in, r.out, 2, ncclInt, op, r.comm, r.stream), ncclSuccess);
    EXPECT_EQ(ncclRedOpDestroy(op, r.comm), ncclSuccess);
  });
  for (const Rank& rank : ranks) EXPECT_EQ(Get<int>(rank, rank.out, 2), (std::vector{79, 29}));
}

TEST_F(Legal, AReductionIsForOneTypeAndCommunicator) {
  const Rank& r = ranks[0];
  float scalar = 2;
  ncclRedOp_t op = ncclSum;
  ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat, ncclScalarHostImmediate, r.comm);
  EXPECT_EQ(ncclAllReduce(r.in, r.out, 1, ncclInt, op, r.comm, r.stream), ncclInvalidArgument);
  EXPECT_EQ(ncclRedOpDestroy(op, ranks[1].comm), ncclInvalidArgument);
  EXPECT_EQ(ncclRedOpDestroy(op, r.comm), ncclSuccess);
  EXPECT_EQ(ncclAllReduce(r.in, r.out, 1, ncclFloat, op, r.comm, r.stream), ncclInvalidArgument);
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
TEST_F(Legal, WindowsAreHints) {
  ncclWindow_t windows[kRanks] = {};
  Grouped([&](Rank& r) {
    EXPECT_EQ(ncclCommWindowRegister(r.comm, r.in, kRoom, &windows[r.index], 0), ncclSuccess);
  });
  ExpectSum([](Rank& r) { Sum(r); });
  for (const Rank& r : ranks) {
    EXPECT_NE(windows[r.index], nullptr);
    EXPECT_EQ(ncclCommWindowDeregister(r.comm, windows[r.index]), ncclSuccess);
  }
}
#endif

TEST_F(Legal, AllReduce) {
  Check(
      {1, 1},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclAllReduce(in, out, count, ncclInt, ncclSum, r.comm, r.stream);
      },
      [](int, size_t i, size_t) { return Total(i); });
}

TEST_F(Legal, ReduceIgnoresTheOtherRanksOutput) {
  Check(
      {1, 1, 2},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclReduce(in, r.index == 2 ? out : nullptr, count, ncclInt, ncclSum, 2, r.comm,
                          r.stream);
      },
      [](int, size_t i, size_t) { return Total(i); });
}

TEST_F(Legal, BroadcastIgnoresTheOtherRanksInput) {
  Check(
      {1, 1},
      [](const Rank& r, const int* in, int* out, size_t count) {
        if (in == out) return ncclBcast(out, count, ncclInt, 1, r.comm, r.stream);
        return ncclBroadcast(r.index == 1 ? in : nullptr, out, count, ncclInt, 1, r.comm, r.stream);
      },
      [](int, size_t i, size_t) { return Input(1, i); });
}

TEST_F(Legal, AllGather) {
  Check(
      {1, kRanks},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclAllGather(in, out, count, ncclInt, r.comm, r.stream);
      },
      [](int, size_t i, size_t count) { return Input(i / count, i % count); });
}

TEST_F(Legal, ReduceScatter) {
  Check(
      {kRanks, 1},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclReduceScatter(in, out, count, ncclInt, ncclSum, r.comm, r.stream);
      },
      [](int rank, size_t i, size_t count) { return Total(rank * count + i); });
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
TEST_F(Legal, AlltoAllGatherAndScatter) {
  Check(
      {kRanks, kRanks, -1, false},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclAlltoAll(in, out, count, ncclInt, r.comm, r.stream);
      },
      [](int rank, size_t i, size_t count) { return Input(i / count, rank * count + i % count); });
  Check(
      {1, kRanks, 1},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclGather(in, out, count, ncclInt, 1, r.comm, r.stream);
      },
      [](int, size_t i, size_t count) { return Input(i / count, i % count); });
  Check(
      {kRanks, 1},
      [](const Rank& r, const int* in, int* out, size_t count) {
        return ncclScatter(in, out, count, ncclInt, 2, r.comm, r.stream);
      },
      [](int rank, size_t i, size_t count) { return Input(2, rank * count + i); });
}
#endif

TEST_F(Legal, SendsRoundARingAndToItself) {
  for (const int step : {1, 0}) {
    Check(
        {1, 1, -1, false},
        [step](const Rank& r, const int* in, int* out, size_t count) {
          ncclSend(in, count, ncclInt, (r.index + step) % kRanks, r.comm, r.stream);
          return ncclRecv(out, count, ncclInt, (r.index + kRanks - step) % kRanks, r.comm,
                          r.stream);
        },
        [step](int rank, size_t i, size_t) { return Input((rank + kRanks - step) % kRanks, i); });
  }
}

TEST_F(Legal, AThreadForEachRankAndOneIsSlow) {
  const auto call = [](Rank& rank) {
    if (rank.index == 1) std::this_thread::sleep_for(2s);
    Sum(rank);
  };
  ExpectSum(call, /*threaded=*/true);
}

TEST_F(Legal, ARankIsHeldUpInItsStream) {
  cudaLaunchHostFunc(
      ranks[1].stream, [](void*) { std::this_thread::sleep_for(1s); }, nullptr);
  ExpectSum([](Rank& rank) { Sum(rank); });
}

TEST_F(Legal, DefaultStreamIsThatOfTheCommunicatorsDevice) {
  for (const Rank& rank : ranks) Put<int>(rank, rank.in, {5});
  Wait();
  Grouped([](Rank& r) { ncclAllReduce(r.in, r.out, 1, ncclInt, ncclSum, r.comm, nullptr); });
  cudaSetDevice(2);
  int sum = 0;
  cudaMemcpy(&sum, ranks[2].out, sizeof sum, cudaMemcpyDefault);
  EXPECT_EQ(sum, 15);
}

// Rank 1's result depends on rank 0's upload, so a copy after it needs no event.
TEST_F(Legal, ACollectiveOrdersItsRanks) {
  Put<int>(ranks[0], ranks[0].in + 64, {9});
  Grouped([](Rank& rank) { Sum(rank); });
  EXPECT_EQ(Get<int>(ranks[1], ranks[0].in + 64, 1)[0], 9);
}

TEST_F(Legal, OthersMayReadTheRootsBufferDuringABroadcast) {
  Put<int>(ranks[0], ranks[0].in, {4});
  Wait();
  cudaMemcpyAsync(ranks[0].out, ranks[0].in, sizeof(int), cudaMemcpyDefault, nullptr);
  Grouped([](Rank& r) { ncclBcast(r.in, 1, ncclInt, 0, r.comm, r.stream); });
  EXPECT_EQ(Get<int>(ranks[2], ranks[2].in, 1)[0], 4);
}

TEST_F(Legal, InitRankInAGroupInThreadsAndWithoutBlocking) {
  for (const int way : {0, 1, 2}) {
    ncclUniqueId id;
    ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = way == 2 ? 0 : 1;
    const Action init = [&](Rank& rank) {
      ncclCommDestroy(rank.comm);
      cudaSetDevice(rank.index);
      EXPECT_EQ(ncclCommInitRankConfig(&rank.comm, kRanks, id, rank.index, &config),
                way == 2 ? ncclInProgress : ncclSuccess);
    };
    if (way == 0) Grouped(init);
    if (way == 1) Threaded(init);
    if (way == 2) std::ranges::for_each(ranks, init);
    for (const Rank& rank : ranks) {
      ncclResult_t state = ncclInProgress;
      while (state == ncclInProgress) ncclCommGetAsyncError(rank.comm, &state);
    }
    ExpectSum([](Rank& rank) { Sum(rank); });
  }
}

TEST_F(Legal, SplitOrdersByKeyAndLeavesOutNoColour) {
  ncclComm_t parts[kRanks];
  Grouped([&](Rank& r) {
    ncclCommSplit(r.comm, r.index == 1 ? NCCL_SPLIT_NOCOLOR : 5, -r.index, &parts[r.index],
                  nullptr);
  });
  EXPECT_EQ(parts[1], nullptr);
  int rank = -1;
  int count = -1;
  int device = -1;
  ncclCommUserRank(parts[2], &rank);
  ncclCommCount(parts[2], &count);
  ncclCommCuDevice(parts[2], &device);
  EXPECT_EQ(std::vector({rank, count, device}), std::vector({0, 2, 2}));
  Grouped([&](Rank& r) {
    Put<int>(r, r.in, {r.index + 1});
    if (r.index != 1) ncclAllReduce(r.in, r.out, 1, ncclInt, ncclSum, parts[r.index], r.stream);
  });
  EXPECT_EQ(Get<int>(ranks[0], ranks[0].out, 1)[0], 4);
  for (ncclComm_t part : parts) {
    EXPECT_EQ(ncclCommFinalize(part), ncclSuccess);
    EXPECT_EQ(ncclCommDestroy(part), ncclSuccess);
  }
}

TEST_F(Legal, AbortEndsACollectiveThatWaits) {
  Sum(ranks[0]);
  ncclCommAbort(std::exchange(ranks[1].comm, nullptr));
  ncclResult_t state = ncclSuccess;
  while (state == ncclSuccess) ncclCommGetAsyncError(ranks[0].comm, &state);
  EXPECT_EQ(state, ncclRemoteError);
  ncclCommAbort(std::exchange(ranks[0].comm, nullptr));
  EXPECT_EQ(cudaStreamSynchronize(ranks[0].stream), cudaSuccess);
}

TEST_F(Legal, BadArgumentsAreRefused) {
  const Rank& r = ranks[0];
  ncclComm_t comms[2];
  const int twice[] = {1, 1};
  const int missing[] = {0, 99};
  EXPECT_EQ(ncclBcast(r.in, 1, ncclInt, kRanks, r.comm, r.stream), ncclInvalidArgument);
  EXPECT_STREQ(ncclGetLastError(r.comm),
               "ncclBroadcast : invalid root 3 (root should be in the 0..2 range)");
  EXPECT_EQ(ncclBcast(r.in, 1, ncclNumTypes, 0, r.comm, r.stream), ncclInvalidArgument);
  EXPECT_EQ(ncclBcast(r.in, SIZE_MAX, ncclInt, 0, r.comm, r.stream), ncclInvalidArgument);
  EXPECT_EQ(ncclBcast(r.in, 1, ncclInt, 0, nullptr, r.stream), ncclInvalidArgument);
  EXPECT_EQ(ncclAllReduce(r.in, r.in, 1, ncclInt, ncclNumOps, r.comm, r.stream),
            ncclInvalidArgument);
  EXPECT_EQ(ncclCommInitAll(comms, 2, twice), ncclInvalidUsage);
  EXPECT_EQ(ncclCommInitAll(comms, 2, missing), ncclInvalidArgument);
  EXPECT_EQ(ncclCommInitRank(comms, 1, ncclUniqueId{}, 0), ncclInvalidArgument);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
  EXPECT_STREQ(ncclGetErrorString(ncclSuccess), "no error");

  // The group's valid call is dropped with it, or it would wait for the other ranks.
  ncclGroupStart();
  Sum(r);
  ncclSend(r.in, 1, ncclInt, -1, r.comm, r.stream);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
}

TEST_F(Legal, CapturedCallsRunAtEachLaunch) {
  cudaGraphExec_t executables[kRanks] = {};
  for (const Rank& rank : ranks) cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeGlobal);
  Grouped([](Rank& rank) { Sum(rank); });
  for (const Rank& rank : ranks) {
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(rank.stream, &graph), cudaSuccess);
    cudaGraphInstantiate(&executables[rank.index], graph, 0);
    cudaGraphDestroy(graph);
  }
  for (const int value : {1, 5}) {
    for (const Rank& rank : ranks) {
      Put<int>(rank, rank.in, {value});
      cudaGraphLaunch(executables[rank.index], rank.stream);
    }
    for (const Rank& rank : ranks) EXPECT_EQ(Get<int>(rank, rank.out, 1)[0], kRanks * value);
  }
  for (cudaGraphExec_t executable : executables) cudaGraphExecDestroy(executable);
}

TEST_F(Legal, PeerAccessIsLeftOn) {
  EXPECT_EQ(cudaDeviceEnablePeerAccess(2, 0), cudaErrorPeerAccessAlreadyEnabled);
  cudaGetLastError();
}

}  // namespace
