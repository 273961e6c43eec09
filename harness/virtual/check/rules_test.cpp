#include "virtual/check/rules.h"

#include "virtual/findings/findings.h"
#include "virtual/model/fake_backend.h"

namespace gpurig::virt {
namespace {

class Rules : public MachineTest {
 protected:
  Rules() {
    machine.AddRule(MakeDeviceRules(machine));
    machine.AddRule(MakeArgumentScan(machine));
  }

  // How many findings of this kind the command gets. Keeps its result in `error`.
  int Findings(const char* kind, int device, cudaStream_t stream, const Command& command) {
    BeginExpecting(kind);
    error = machine.Submit(On(device), stream, command);
    return EndExpecting();
  }

  const int kernel = 0;
  cudaError_t error = cudaSuccess;
};

TEST_F(Rules, ALaunchIntoAnotherDevicesStreamNeverReachesTheBackEnd) {
  cudaStream_t stream = NewStream(1)->handle();
  EXPECT_EQ(Findings("foreign-stream", 0, stream, {LaunchCommand{&kernel}}), 1);
  EXPECT_EQ(error, cudaErrorInvalidResourceHandle);
  EXPECT_TRUE(backend.commands.empty());
  EXPECT_EQ(Findings("", 1, stream, {LaunchCommand{&kernel}}), 0);
  EXPECT_EQ(Findings("", 0, stream, {SetCommand{}}), 0);
}

TEST_F(Rules, AnEventMustBeOfItsStreamsDeviceWhicheverIsCurrent) {
  EventPtr event;
  machine.streams.CreateEvent(On(1), 0, event);
  EXPECT_EQ(Findings("", 0, NewStream(1)->handle(), {RecordCommand{event}}), 0);
  EXPECT_EQ(Findings("foreign-event", 1, NewStream(0)->handle(), {RecordCommand{event}}), 1);
}

TEST_F(Rules, EachDeviceHasItsOwnLimitOnSharedMemory) {
  const auto raise = [&](int device, int bytes) {
    machine.kernels.SetAttribute(On(device), &kernel, device,
                                 cudaFuncAttributeMaxDynamicSharedMemorySize, bytes, false);
  };
  const Command launch{LaunchCommand{.kernel = &kernel, .shared_bytes = 60 << 10}};
  EXPECT_EQ(Findings("", 0, nullptr, launch), 0);
  EXPECT_EQ(error, cudaErrorInvalidValue);
  raise(0, 60 << 10);
  raise(1, 50 << 10);
  EXPECT_EQ(backend.last_attribute, 60 << 10);
  EXPECT_EQ(Findings("attribute", 1, nullptr, launch), 1);
  EXPECT_EQ(Findings("", 0, nullptr, launch), 0);
  EXPECT_EQ(error, cudaSuccess);
}

TEST_F(Rules, AnArgumentMayPointOnlyWhereItsDeviceReaches) {
  void* pointer = Allocate(1, 64)->data();
  void* arguments[] = {static_cast<void*>(&pointer)};
  const Command launch{LaunchCommand{.kernel = &kernel, .arguments = arguments}};
  EXPECT_EQ(Findings("foreign-memory", 0, nullptr, launch), 1);
  machine.contexts.EnablePeer(0, 1);
  EXPECT_EQ(Findings("", 0, nullptr, launch), 0);
}

}  // namespace
}  // namespace gpurig::virt
