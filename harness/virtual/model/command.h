// What a stream can be asked to do, as data. A command names no stream, so it can be stored and
// submitted again.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "virtual/model/allocation.h"
#include "virtual/ptx/byte_set.h"
#include "virtual/ptx/module.h"

namespace gpurig::virt {

// Does nothing, but takes its place in the order.
struct MarkCommand {};

struct LaunchCommand {
  const void* kernel = nullptr;  // As the program named it.
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  bool cooperative = false;

  // The program's own, and valid only while the command is being submitted.
  void** arguments = nullptr;
  std::span<const cudaLaunchAttribute> attributes;

  // What a back end that runs it later keeps in their place. Peer access that is enabled or
  // disabled after the launch does not affect it.
  struct Bound {
    const ptx::Kernel* code = nullptr;
    std::shared_ptr<const ptx::Instance> instance;
    std::vector<std::byte> parameters;
    Reach reach;
  } bound;
};

inline bool AsksToCooperate(std::span<const cudaLaunchAttribute> attributes) {
  return std::ranges::any_of(attributes, [](const cudaLaunchAttribute& attribute) {
    return attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0;
  });
}

// One end of a copy or a set. The strides are in bytes.
struct Strided {
  const void* start = nullptr;
  std::size_t row_stride = 0;
  std::size_t slice_stride = 0;
  AllocationPtr allocation;  // Null for pageable memory.

  std::byte* Row(std::size_t row, std::size_t slice) const {
    return static_cast<std::byte*>(const_cast<void*>(start)) + row * row_stride +
           slice * slice_stride;
  }
};

struct CopyCommand {
  Strided to;
  Strided from;
  cudaExtent extent{};
  std::shared_ptr<std::byte[]> staged;  // Holds `from`, if that is a private copy.
  // A large upload from pageable memory. It passes through the driver's staging buffers, so it
  // cannot overtake one that its thread has left there.
  bool uses_staging_buffers = false;
};

struct SetCommand {
  Strided to;
  cudaExtent extent{};
  std::uint32_t value = 0;
  std::size_t element_size = 1;  // How many of the value's bytes are repeated: 1, 2 or 4.
};

struct AllocateCommand {
  AllocationPtr allocation;
  std::shared_ptr<void> graph_claim;  // See Allocation.
};

struct FreeCommand {
  AllocationPtr allocation;
  std::shared_ptr<void> graph_claim;
};

struct RecordCommand {
  EventPtr event;
  unsigned flags = 0;
};

// For the event's last record, as of the moment when this is submitted.
struct WaitCommand {
  EventPtr event;
  unsigned flags = 0;
};

// A back end makes this of a record or a wait, if other processes have the event too.
struct RemoteCommand {
  std::shared_ptr<SharedEvent> event;
  std::uint64_t record = 0;
  bool waits = false;
};

// It has one of the two functions.
struct HostFunctionCommand {
  cudaHostFn_t function = nullptr;
  cudaStreamCallback_t callback = nullptr;
  cudaStream_t stream = nullptr;  // For the callback.
  void* data = nullptr;
};

// Memory as a routine sees it.
class RoutineMemory {
 public:
  virtual ~RoutineMemory() = default;

  // Asks leave to use `rows` runs of `width` bytes. `role` is the parameter's name. False if a
  // kernel would fault there; the routine must then return.
  virtual bool Use(std::string_view role, const Strided& start, std::size_t width, std::size_t rows,
                   bool write) = 0;
};

// A library's routine that stands for a kernel: it computes, and waits for nothing.
struct RoutineCommand {
  std::function<void(RoutineMemory& memory)> run;
  Reach reach;  // Set by the back end.
};

// A library's routine that exchanges data with others.
struct LibraryCommand {
  struct Operand {
    AllocationPtr allocation;
    ptx::ByteRange bytes;
    bool written = false;
  };

  std::vector<Operand> operands;
  // Runs on a thread of its own, so it may block. The operands are checked when it returns.
  std::function<void(const OperationPtr& self)> routine;
  // The library's own streams. It takes a place in these too, each time that it runs.
  std::vector<StreamPtr> own_streams;
};

// How long the call that submits a command blocks.
enum class Blocking {
  kNo,
  kUntilStaged,  // The command has started, but the host cannot count on its having ended.
  kUntilEnded,
};

struct Command {
  std::variant<MarkCommand, LaunchCommand, CopyCommand, SetCommand, AllocateCommand, FreeCommand,
               RecordCommand, WaitCommand, RemoteCommand, HostFunctionCommand, RoutineCommand,
               LibraryCommand>
      action;
  DeviceSet fenced = 0;  // It is ordered against all past and future work on these devices.
  Blocking blocking = Blocking::kNo;

  // For findings. If the name is empty, both are those of the call that submits it.
  std::string_view name;
  Site site;
};

}  // namespace gpurig::virt
