// The handles of the libraries. They are numbers, and what they stand for is kept here.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "virtual/front/handler.h"

namespace gpurig::virt {

struct LibraryHandle {
  ContextId context = 0;
  Site site;

  // A setting is named as after "Set" in the call, such as "Stream", and is 0 until it is set.
  std::uintptr_t Get(std::string_view setting);
  void Set(std::string_view setting, std::uintptr_t value);

 private:
  std::mutex mutex_;
  std::map<std::string, std::uintptr_t, std::less<>> settings_;
};

// Null once it has been destroyed.
std::shared_ptr<LibraryHandle> FindLibraryHandle(std::uintptr_t handle);

// Admits a library's call as the runtime admits its own.
bool CanUseDevice();

}  // namespace gpurig::virt
