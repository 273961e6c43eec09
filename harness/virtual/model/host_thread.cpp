#include "virtual/model/host_thread.h"

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "virtual/base/immortal.h"
#include "virtual/base/library_scope.h"

namespace gpurig::virt {
namespace {

std::atomic<int> unjoined_threads;

// The system gives a thread's id out again, which keeps those that are never joined few.
struct ThreadRecords {
  enum class Stage { kCreated, kRunning, kEnded };
  struct Entry {
    std::shared_ptr<HostThread> record;
    Stage stage = Stage::kCreated;
  };

  std::mutex mutex;
  std::map<pthread_t, Entry> by_id;
};

void EndThread(void* record) {
  const LibraryScope scope;
  static_cast<HostThread*>(record)->streams.clear();
  auto& threads = Immortal<ThreadRecords>();
  const std::lock_guard lock(threads.mutex);
  threads.by_id[pthread_self()].stage = ThreadRecords::Stage::kEnded;
}

}  // namespace

// Not thread_local: the main thread's would be destroyed before the program's static objects.
HostThread& ThisThread() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, EndThread);
    return made;
  }();
  if (void* known = pthread_getspecific(key)) return *static_cast<HostThread*>(known);
  auto& threads = Immortal<ThreadRecords>();
  const std::lock_guard lock(threads.mutex);
  auto& [record, stage] = threads.by_id[pthread_self()];
  if (!record || stage != ThreadRecords::Stage::kCreated) record = std::make_shared<HostThread>();
  stage = ThreadRecords::Stage::kRunning;
  pthread_setspecific(key, record.get());
  return *record;
}

bool HasOneThread() { return unjoined_threads == 0; }

void CountThreads(int change) { unjoined_threads += change; }

// The lock keeps the new thread from looking for its record before that is there.
int CreateThread(const pthread_t* id, std::shared_ptr<HostThread> record,
                 const std::function<int()>& create) {
  auto& threads = Immortal<ThreadRecords>();
  const std::lock_guard lock(threads.mutex);
  const int error = create();
  if (error == 0) threads.by_id[*id] = {std::move(record)};
  return error;
}

std::shared_ptr<HostThread> TakeJoinedThread(pthread_t id) {
  auto& threads = Immortal<ThreadRecords>();
  const std::lock_guard lock(threads.mutex);
  const auto found = threads.by_id.find(id);
  const bool ended =
      found != threads.by_id.end() && found->second.stage == ThreadRecords::Stage::kEnded;
  return ended ? threads.by_id.extract(found).mapped().record : nullptr;
}

}  // namespace gpurig::virt
