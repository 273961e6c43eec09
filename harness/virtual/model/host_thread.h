// The program's threads. They are the process's, so no Machine owns them.
#pragma once

#include <pthread.h>

#include <array>
#include <functional>
#include <memory>

#include "core/topology.h"
#include "virtual/model/basics.h"

namespace gpurig::virt {

struct HostThread {
  std::array<StreamPtr, kMaxVirtualDevices> streams;  // Its per-thread default streams.
  std::unique_ptr<Notes> notes;
};

HostThread& ThisThread();

// True if the program has joined every thread that it has started.
bool HasOneThread();
void CountThreads(int change);

// `create` makes a thread and gives 0, or gives an error. That thread will find `record` as its
// own.
int CreateThread(const pthread_t* id, std::shared_ptr<HostThread> record,
                 const std::function<int()>& create);

// The record of a thread that has just been joined. Null if it never used one.
std::shared_ptr<HostThread> TakeJoinedThread(pthread_t id);

}  // namespace gpurig::virt
