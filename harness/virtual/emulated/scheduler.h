// Streams that run their operations on threads of their own, in the order that CUDA promises.
#pragma once

#include <driver_types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "virtual/emulated/work.h"
#include "virtual/races/shadow.h"

namespace gpurig::virt {

using Body = std::function<void(const Position& self)>;

struct Operation : std::enable_shared_from_this<Operation> {
  StampPtr stamp;
  Clock clock;  // Complete once the body starts, but for the flags that it polls.
  // No operation that is running or queued then was submitted before this.
  HostTime settled = 0;
  std::chrono::steady_clock::time_point ended;
  mutable Partners partners;  // Only its own body uses them.
  // A kernel with both of these is waiting for somebody to set a flag.
  std::atomic<bool> polls_memory = false;
  std::atomic<bool> spinning = false;

  // The scheduler's own.
  Body body;
  std::vector<Position> predecessors;  // Until it starts or is needed.
  std::vector<Position> successors;
  std::size_t blockers = 0;
  bool done = false;
  bool awaited = false;
  bool outside_tests = false;
  bool persistent = false;  // It is still running, and the ends of tests no longer wait for it.
  bool needed = false;      // The host waits for it, or for something after it.
};

struct Stream {
  std::shared_ptr<StreamLabel> label;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  unsigned long long id = 0;
  Position tail;  // The scheduler's own.

  int device() const { return label->owner.device; }
};

using StreamPtr = std::shared_ptr<Stream>;
using Positions = std::vector<Position>;

StreamPtr NewStream(cudaStream_t handle, const Owner& owner, unsigned flags);
StreamPtr LegacyStream(int device);

struct Request {
  std::string_view name;
  const void* kernel = nullptr;
  Site site;
  Body body;                   // May be empty. Runs on a stream thread, and may block.
  Positions after;             // Besides what the stream's own order requires.
  DeviceSet fenced = 0;        // Ordered against all past and future work on these devices.
  bool outside_tests = false;  // It is a host function that was submitted while no test ran.
};

Position Submit(const StreamPtr& stream, Request request);

// Something that the host does at once, such as cudaFree.
Position HostOperation(std::string_view name, const Site& site);

// What a synchronising call has to wait for.
Positions Outstanding(const StreamPtr& stream);
Positions Outstanding(DeviceSet devices);

// From here on, whatever the host submits is ordered after `operations`.
void Await(const Positions& operations);

// The same if they have all ended; otherwise false, and nothing is learnt.
bool Poll(const Positions& operations);

// Waits for every device, but gives up once nothing has ended for `patience`.
void AwaitEverything(std::chrono::seconds patience);

// Waits for every device at the end of a test. Once nothing has ended for `patience`, kernels that
// wait for a flag and host functions from outside the tests count as persistent. They, and what is
// queued behind them, are left to run.
void AwaitAllButPersistentWork(std::chrono::seconds patience);

// Gives a running operation's stamp its early().
void SplitStamp(const Operation& running);

// Lets the host know all that `reached` covers, for an operation that tells it so by other means
// than CUDA's. That would hide a race with what the host is just about to submit, so call
// GiveHeadStart() first.
void Announce(const Clock& reached);

// Holds a running operation back for a moment, unless the host is waiting for it.
void GiveHeadStart(const Operation& running);

// Holds the caller back for a moment, so that `running` can end first.
void GiveWay(Operation& running);

}  // namespace gpurig::virt
