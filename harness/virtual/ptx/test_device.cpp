#include "virtual/ptx/test_device.h"

namespace gpurig::ptx {

std::string TestKernel(const std::string& body, const std::string& before) {
  return kTestHeader + before + R"(
.visible .entry k(.param .u64 in, .param .u64 out) {
  .reg .pred %p<4>;
  .reg .b16 %h<8>;
  .reg .b32 %r<8>, %i;
  .reg .b64 %d<8>, %in, %out;
  ld.param.u64 %in, [in];
  ld.param.u64 %out, [out];
  mad.lo.s32 %i, %ctaid.x, %ntid.x, %tid.x;
)" + body +
         "\n}\n";
}

TestDevice::TestDevice(std::size_t words) : in(words), out(words) {
  for (const auto* buffer : {&in, &out}) {
    regions.push_back({Region::Verdict::kAllowed, u64(buffer->data()), words * 8, regions.size()});
  }
}

LaunchResult TestDevice::Run(const std::string& ptx, u32 blocks, u32 threads) {
  const auto module = Module::FromPtx({ptx});
  const u64 parameters[] = {u64(in.data()), u64(out.data())};
  const LaunchConfig config{.grid = {blocks, 1, 1},
                            .block = {threads, 1, 1},
                            .parameters = std::as_bytes(std::span(parameters)),
                            .cancel = &cancel};
  return Launch(*module->FindKernel("k"), Instance(*module, {}), config, *this, *this);
}

std::unique_ptr<WorkerObserver> TestDevice::NewWorker(GlobalMemory& memory, Synchronisation) {
  struct Collector : WorkerObserver {
    Collector(TestDevice& device, GlobalMemory& memory) : device(device), memory(memory) {}
    void OnEnd() override {
      const std::lock_guard lock(device.mutex);
      MergeFootprints(device.footprints, memory.Take(true));
    }
    TestDevice& device;
    GlobalMemory& memory;
  };
  return std::make_unique<Collector>(*this, memory);
}

Region TestDevice::Resolve(u64 address) {
  for (Region region : regions) {
    if (address - region.base == region.size) region.verdict = Region::Verdict::kUnmapped;
    if (address - region.base <= region.size) return region;
  }
  return {};
}

}  // namespace gpurig::ptx
