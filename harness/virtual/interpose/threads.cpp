// Starting and joining a thread orders what the two have waited for. Seeing that spares a test with
// threads from being run again.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "virtual/interpose/process.h"

namespace gpurig::virt {
namespace {

// A sanitizer starts a thread before our constructors have run.
template <auto kOwn>
auto NextDefinition(const char* name) {
  static constinit std::atomic<void*> next;
  if (next == nullptr) next = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(kOwn)>(next.load());
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int pthread_create(pthread_t* id, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) noexcept {
  const auto create = [&] {
    return NextDefinition<&::pthread_create>("pthread_create")(id, attributes, start, argument);
  };
  if (LibraryScope::inside()) return create();
  CountThreads(1);
  int error = 0;
  if (ExecutionObserver* observer = ActiveObserver()) {
    const LibraryScope scope;
    auto record = std::make_shared<HostThread>();
    observer->OnThreadsMeet(ThisThread(), *record);
    error = CreateThread(id, std::move(record), create);
  } else {
    error = create();
  }
  if (error != 0) CountThreads(-1);
  return error;
}

int pthread_join(pthread_t id, void** result) {
  const int error = NextDefinition<&::pthread_join>("pthread_join")(id, result);
  if (error != 0 || LibraryScope::inside()) return error;
  if (ExecutionObserver* observer = ActiveObserver()) {
    const LibraryScope scope;
    if (const auto joined = TakeJoinedThread(id)) observer->OnThreadsMeet(*joined, ThisThread());
  }
  CountThreads(-1);
  return 0;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpurig::virt
