// The program's threads. They are the process's, so no Machine owns them.
#pragma once

#include <pthread.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "virtual/model/basics.h"

namespace gpurig::virt {

struct HostThread {
  std::map<ContextId, StreamPtr> streams;        // Its per-thread default streams.
  std::vector<ContextId> pushed_contexts;        // Those under its current one.
  std::map<ContextId, EventPtr> staged_uploads;  // The last one that it has not seen end.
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
