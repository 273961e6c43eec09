// Graphs. The tests of GraphsMultiDevice are legal. Those of MistakeMultiDevice are named as in
// mistakes.cu.
#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "two_devices.cuh"

namespace subject {
namespace {

using GraphsMultiDevice = TwoDevices;
using MistakeMultiDevice = TwoDevices;

class Captured {
 public:
  Captured(cudaStream_t stream, const std::function<void()>& work,
           cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal)
      : stream_(stream) {
    cudaStreamBeginCapture(stream, mode);
    work();
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) {
      cudaGraphInstantiate(&executable, graph, 0);
    }
  }

  ~Captured() {
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
  }

  cudaError_t Run() const {
    const cudaError_t error = cudaGraphLaunch(executable, stream_);
    return error != cudaSuccess ? error : cudaStreamSynchronize(stream_);
  }

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;

 private:
  cudaStream_t stream_;
};

void Follow(cudaStream_t later, cudaStream_t earlier, cudaEvent_t event) {
  cudaEventRecord(event, earlier);
  cudaStreamWaitEvent(later, event);
}

void AllocateAndFree() {
  void* data = nullptr;
  cudaMalloc(&data, 4);
  cudaFree(data);
}

TEST_F(GraphsMultiDevice, CapturedWorkRunsOnlyWhenItIsLaunched) {
  const Captured counting(stream[0], [&] { Count<<<1, 1, 0, stream[0]>>>(buffer[0]); });
  EXPECT_EQ(Read(buffer[0]), 0);
  // An executable graph's launches follow one another, whatever their streams.
  const Captured copying(stream[0],
                         [&] { CopyInts<<<1, 32, 0, stream[0]>>>(buffer[0] + 32, buffer[0]); });
  OK(counting.Run());
  OK(counting.Run());
  OK(cudaGraphLaunch(copying.executable, other));
  OK(copying.Run());
  EXPECT_EQ(Read(buffer[0] + 32), 2);
}

TEST_F(GraphsMultiDevice, ACaptureForksToAnotherDeviceAndJoins) {
  const Captured both(stream[0], [&] {
    Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 6);
    Follow(stream[1], stream[0], event[0]);
    cudaSetDevice(1);
    cudaMemcpyAsync(buffer[1], buffer[0], kBytes, cudaMemcpyDefault, stream[1]);
    Count<<<1, 1, 0, stream[1]>>>(buffer[1]);
    cudaSetDevice(0);
    Follow(stream[0], stream[1], event[1]);
    cudaMemcpyAsync(pinned, buffer[1], kBytes, cudaMemcpyDefault, stream[0]);
  });
  size_t nodes = 0;
  OK(cudaGraphGetNodes(both.graph, nullptr, &nodes));
  EXPECT_EQ(nodes, 4U);
  OK(both.Run());
  EXPECT_EQ(pinned[0], 7);
}

TEST_F(GraphsMultiDevice, EachLaunchAllocatesAnew) {
  int* scratch = nullptr;
  const Captured allocating(stream[0], [&] {
    cudaMallocAsync(&scratch, kBytes, stream[0]);
    Fill<<<1, 32, 0, stream[0]>>>(scratch, 8);
  });
  OK(allocating.Run());
  EXPECT_EQ(allocating.Run(), cudaErrorInvalidValue);
  OK(cudaFree(scratch));
  OK(allocating.Run());
  EXPECT_EQ(Read(scratch), 8);
  OK(cudaFreeAsync(scratch, stream[0]));
}

TEST_F(GraphsMultiDevice, AnUpdateNeedsTheSameShape) {
  const auto fill = [&](int value, int times) {
    return Captured(stream[0], [&] {
      for (int i = 0; i < times; ++i) Fill<<<1, 32, 0, stream[0]>>>(buffer[0], value);
    });
  };
  const Captured first = fill(1, 1);
  cudaGraphExecUpdateResultInfo info{};
  OK(cudaGraphExecUpdate(first.executable, fill(2, 1).graph, &info));
  EXPECT_EQ(cudaGraphExecUpdate(first.executable, fill(3, 2).graph, &info),
            cudaErrorGraphExecUpdateFailure);
  EXPECT_EQ(info.result, cudaGraphExecUpdateErrorTopologyChanged);
  OK(first.Run());
  EXPECT_EQ(Read(buffer[0]), 2);
}

TEST_F(GraphsMultiDevice, NodesThatAreAddedByHandCanBeChanged) {
  const Captured child(stream[0], [&] { Count<<<1, 1, 0, stream[0]>>>(buffer[0]); });
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t nodes[3] = {};
  cudaMemsetParams set{buffer[0], 0, 300, 4, 1, 1};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &set));
  OK(cudaGraphAddChildGraphNode(&nodes[1], graph, &nodes[0], 1, child.graph));
  OK(cudaGraphAddMemcpyNode1D(&nodes[2], graph, &nodes[1], 1, pinned, buffer[0], 4,
                              cudaMemcpyDefault));
  cudaGraphExec_t executable = nullptr;
  OK(cudaGraphInstantiate(&executable, graph, 0));
  const auto result = [&] {
    cudaGraphLaunch(executable, other);
    cudaStreamSynchronize(other);
    return pinned[0];
  };
  EXPECT_EQ(result(), 301);
  set.value = 500;
  OK(cudaGraphExecMemsetNodeSetParams(executable, nodes[0], &set));
  EXPECT_EQ(result(), 501);
  OK(cudaGraphNodeSetEnabled(executable, nodes[0], 0));
  OK(cudaGraphDestroy(graph));
  EXPECT_EQ(result(), 502);
  OK(cudaGraphExecDestroy(executable));
}

TEST_F(GraphsMultiDevice, AUserObjectLivesUntilItsLastGraphHasGone) {
  static std::atomic<bool> destroyed;
  destroyed = false;
  cudaGraph_t graph = nullptr;
  cudaGraph_t clone = nullptr;
  cudaUserObject_t object = nullptr;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaUserObjectCreate(
      &object, &destroyed, [](void*) { destroyed = true; }, 1, cudaUserObjectNoDestructorSync));
  OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphDestroy(graph));
  OK(cudaDeviceSynchronize());
  EXPECT_FALSE(destroyed);
  OK(cudaGraphDestroy(clone));
  for (int i = 0; i < 1000 && !destroyed; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(destroyed);
}

TEST_F(GraphsMultiDevice, TheOtherModesAllowAnAllocation) {
  OK(Captured(stream[0], AllocateAndFree, cudaStreamCaptureModeRelaxed).Run());
  OK(Captured(
         stream[0], [] { std::thread(AllocateAndFree).join(); }, cudaStreamCaptureModeThreadLocal)
         .Run());
}

TEST_F(MistakeMultiDevice, Capture_Allocates) { const Captured spoilt(stream[0], AllocateAndFree); }

TEST_F(MistakeMultiDevice, Capture_AnotherThreadAllocates) {
  const Captured spoilt(stream[0], [] { std::thread(AllocateAndFree).join(); });
}

TEST_F(MistakeMultiDevice, Capture_WaitsForItsStream) {
  const Captured spoilt(stream[0], [&] { cudaStreamSynchronize(stream[0]); });
}

TEST_F(MistakeMultiDevice, Capture_UsesTheDefaultStream) {
  const Captured spoilt(cudaStreamPerThread, [&] { Count<<<1, 1>>>(buffer[0]); });
}

TEST_F(MistakeMultiDevice, Capture_WaitsForWorkOutsideIt) {
  const Captured spoilt(stream[0], [&] { Follow(stream[0], other, event[0]); });
}

TEST_F(MistakeMultiDevice, Capture_LeavesABranchUnjoined) {
  const Captured spoilt(stream[0], [&] {
    Follow(other, stream[0], event[0]);
    cudaMemsetAsync(buffer[0], 0, kBytes, other);
  });
}

TEST_F(MistakeMultiDevice, Capture_IsNeverEnded) {
  cudaStream_t forgotten = nullptr;
  cudaStreamCreateWithFlags(&forgotten, cudaStreamNonBlocking);
  cudaStreamBeginCapture(forgotten, cudaStreamCaptureModeRelaxed);
}

TEST_F(MistakeMultiDevice, Race_BetweenBranchesOfAGraph) {
  Captured(stream[0], [&] {
    Follow(other, stream[0], event[0]);
    Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
    Fill<<<1, 32, 0, other>>>(buffer[0], 2);
    Follow(stream[0], other, event[0]);
  }).Run();
}

TEST_F(MistakeMultiDevice, BadAccess_ReplayAfterFree) {
  const Captured counting(stream[0], [&] { Count<<<1, 1, 0, stream[0]>>>(buffer[0]); });
  cudaFree(buffer[0]);
  counting.Run();
}

TEST_F(MistakeMultiDevice, BadAccess_AfterAGraphHasFreedIt) {
  int* scratch = nullptr;
  const Captured allocating(stream[0], [&] {
    cudaMallocAsync(&scratch, kBytes, stream[0]);
    cudaFreeAsync(scratch, stream[0]);
  });
  allocating.Run();
  Count<<<1, 1>>>(scratch);
}

}  // namespace
}  // namespace subject
