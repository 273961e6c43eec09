#include "virtual/model/fake_backend.h"
#include "virtual/model/stream_order.h"
#include "virtual/model/transfer.h"

namespace gpurig::virt {
namespace {

TEST_F(MachineTest, ADeviceHasOnlyItsOwnRoom) {
  const AllocationPtr most = Allocate(0, (1 << 20) - 600);
  EXPECT_EQ(machine.memory.UsedBytes(0), (1U << 20) - 512);
  EXPECT_EQ(Allocate(0, 513), nullptr);
  EXPECT_NE(Allocate(1, 513), nullptr);
  EXPECT_NE(Allocate(0, 513, MemoryKind::kManaged), nullptr);
  EXPECT_EQ(machine.memory.Free(On(2), most), cudaSuccess);
  EXPECT_EQ(machine.memory.Free(On(2), most), cudaErrorInvalidValue);
  EXPECT_EQ(machine.memory.UsedBytes(0), 0U);
}

TEST_F(MachineTest, WhatTheBackEndRefusesChangesNothing) {
  const AllocationPtr kept = Allocate(0, 512);
  backend.next_error = cudaErrorIllegalAddress;
  EXPECT_EQ(Allocate(0, 512), nullptr);
  EXPECT_EQ(machine.memory.Free(On(0), kept), cudaErrorIllegalAddress);
  EXPECT_EQ(machine.Reset(On(0)), cudaErrorIllegalAddress);
  EXPECT_EQ(machine.memory.UsedBytes(0), 512U);
  EXPECT_EQ(machine.memory.FindLive(kept->data()), kept);
}

TEST_F(MachineTest, AResetTakesOneDevicesObjectsButForPoolMemory) {
  const AllocationPtr gone = Allocate(1, 64);
  const AllocationPtr others = Allocate(0, 64);
  const StreamPtr stream = NewStream(1);
  const AllocationPtr pooled = NewAllocation(64, MemoryKind::kPool, 1, {});
  machine.pools.GetCurrent(1, pooled->pool);
  machine.memory.Allocate(On(1), pooled, stream);
  machine.contexts.EnablePeer(0, 1);

  EXPECT_EQ(machine.Reset(On(1)), cudaSuccess);
  EXPECT_EQ(machine.memory.FindLive(gone->data()), nullptr);
  EXPECT_EQ(machine.memory.FindLive(others->data()), others);
  EXPECT_EQ(machine.memory.FindLive(pooled->data()), pooled);
  EXPECT_EQ(machine.streams.Find(On(1), stream->handle()), nullptr);
  EXPECT_EQ(machine.streams.FindDestroyed(stream->handle())->call, kCall.name);
  EXPECT_EQ(machine.contexts.PeersOf(0), 0U);
}

TEST_F(MachineTest, APoolIsOpenedApartFromPeerAccessAndStaysOpenAfterItsEnd) {
  const AllocationPtr pooled = NewAllocation(64, MemoryKind::kPool, 1, {});
  pooled->pool = std::make_shared<Pool>(Pool{.device = 1});
  machine.pools.Create(pooled->pool, {});
  machine.contexts.EnablePeer(0, 1);
  EXPECT_TRUE(machine.ReachOf(0).Allows(*Allocate(1, 64)));
  EXPECT_FALSE(machine.ReachOf(0).Allows(*pooled));

  const auto open_to = [&](int device) {
    const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, device}, cudaMemAccessFlagsProtRead};
    return machine.pools.SetAccess(pooled->pool, {&access, 1});
  };
  EXPECT_EQ(open_to(2), cudaErrorInvalidDevice);
  EXPECT_EQ(open_to(0), cudaSuccess);
  EXPECT_EQ(machine.pools.Destroy(pooled->pool), cudaSuccess);
  EXPECT_TRUE(machine.ReachOf(0).Allows(*pooled));
  EXPECT_FALSE(machine.ReachOf(0).AllowsWrites(*pooled));
}

TEST_F(MachineTest, AnUnknownStreamIsLeftToARealRuntime) {
  auto* unknown = reinterpret_cast<cudaStream_t>(0x40);
  EXPECT_EQ(machine.Submit(On(1), unknown, {}), cudaErrorInvalidResourceHandle);
  backend.has_real_runtime = true;
  EXPECT_EQ(machine.Submit(On(1), unknown, {}), cudaSuccess);
  EXPECT_EQ(backend.commands.size(), 1U);
}

TEST_F(MachineTest, AStickyErrorFailsOnlyTheCallsThatNeedAContext) {
  machine.errors.SetSticky(cudaErrorAssert);
  machine.errors.SetSticky(cudaErrorIllegalAddress);
  Caller caller = On(0);
  EXPECT_EQ(machine.Admit(caller), cudaErrorAssert);
  caller.need = Need::kDriver;
  EXPECT_EQ(machine.Admit(caller), cudaSuccess);
}

TEST_F(MachineTest, ACopyBlocksForAsLongAsCudaPromises) {
  constexpr std::size_t kSmall = 64 << 10;
  const std::vector<char> pageable(kSmall + 1);
  const void* device = Allocate(0, kSmall + 1)->data();
  const void* remote = Allocate(2, kSmall + 1)->data();
  const void* pinned = Allocate(0, kSmall + 1, MemoryKind::kPinned)->data();
  const auto copy = [&](const void* to, const void* from, std::size_t size,
                        std::optional<cudaStream_t> stream = {}) {
    EXPECT_EQ(SubmitCopy(machine, On(1), {{to}, {from}, {size, 1, 1}, cudaMemcpyDefault, stream}),
              cudaSuccess);
    return backend.commands.back();
  };
  EXPECT_EQ(copy(device, pageable.data(), kSmall).blocking, Blocking::kUntilEnded);
  EXPECT_EQ(copy(device, pageable.data(), kSmall + 1).blocking, Blocking::kUntilStaged);
  EXPECT_EQ(copy(device, pinned, kSmall + 1).blocking, Blocking::kUntilEnded);
  EXPECT_EQ(copy(pinned, device, 4, nullptr).blocking, Blocking::kNo);
  EXPECT_EQ(copy(pageable.data(), device, 4, nullptr).blocking, Blocking::kUntilEnded);
  EXPECT_NE(std::get<CopyCommand>(copy(device, pageable.data(), 4, nullptr).action).staged,
            nullptr);
  EXPECT_EQ(copy(device, remote, 4).fenced, 0b111U);
  EXPECT_EQ(copy(device, remote, 4, nullptr).fenced, 0U);
}

TEST_F(MachineTest, TheLegacyStreamOrdersOnlyItsDevicesBlockingStreams) {
  StreamOrder order([](const Operation&) { return false; });
  const auto append = [&](const StreamPtr& stream) {
    return order.Append(stream, std::make_shared<Operation>(), 0);
  };
  const StreamPtr legacy = machine.streams.Find(On(0), cudaStreamLegacy);
  const StreamPtr blocking = NewStream(0);
  const StreamPtr free = NewStream(0);
  free->flags = cudaStreamNonBlocking;
  for (const StreamPtr& stream : {blocking, free, NewStream(1)}) append(stream);
  EXPECT_EQ(append(legacy), Operations{blocking->tail});
  EXPECT_EQ(append(machine.streams.Find(On(0), cudaStreamPerThread)), Operations{legacy->tail});
  const Operations own = {free->tail};
  EXPECT_EQ(append(free), own);
}

}  // namespace
}  // namespace gpurig::virt
