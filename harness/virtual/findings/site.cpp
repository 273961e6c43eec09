#include "virtual/findings/site.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "virtual/base/exports.h"
#include "virtual/base/immortal.h"

#if __has_include("generated/backtrace.h")
#include "generated/backtrace.h"
#endif

// The linker's marks around this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

namespace gpurig::virt {

struct Site::Stack {
  // Deep enough to get out of an unoptimised Thrust algorithm.
  std::array<std::uintptr_t, 32> calls{};
  std::size_t size = 0;

  auto operator<=>(const Stack&) const = default;
};

namespace {

constexpr std::size_t kFramesShown = 3;

bool (*is_kernel)(const void*) = nullptr;

struct Frame {
  std::string function;      // Mangled, if it is.
  std::string place;         // "file:line", or empty.
  std::uintptr_t start = 0;  // Of the function; 0 if it was inlined.
};

// The frames at one address, inlined ones first. Not thread-safe.
std::vector<Frame> Symbolise(std::uintptr_t address) {
  std::vector<Frame> frames;
  Frame symbol;
#if __has_include("generated/backtrace.h")
  const auto ignore = [](void*, const char*, int) {};
  static backtrace_state* const state = backtrace_create_state(nullptr, 0, ignore, nullptr);
  backtrace_pcinfo(
      state, address,
      [](void* out, std::uintptr_t, const char* file, int line, const char* function) {
        if (file == nullptr || function == nullptr) return 0;
        static_cast<std::vector<Frame>*>(out)->push_back(
            {function, fmt::format("{}:{}", file, line)});
        return 0;
      },
      ignore, &frames);
  backtrace_syminfo(
      state, address,
      [](void* out, std::uintptr_t, const char* name, std::uintptr_t start, std::uintptr_t) {
        if (name != nullptr) *static_cast<Frame*>(out) = {name, "", start};
      },
      ignore, &symbol);
#endif
  Dl_info info{};
  if (symbol.function.empty() && dladdr(reinterpret_cast<void*>(address), &info) != 0) {
    const auto offset = address - reinterpret_cast<std::uintptr_t>(info.dli_fbase);
    symbol.function = info.dli_sname != nullptr ? info.dli_sname
                                                : fmt::format("{}+{:#x}", info.dli_fname, offset);
    symbol.start = reinterpret_cast<std::uintptr_t>(info.dli_saddr);
  }
  // Debug information gives a function with internal linkage only its last name.
  if (!frames.empty()) {
    symbol.place = frames.back().place;
    if (symbol.start == 0) symbol.function = frames.back().function;
    frames.pop_back();
  }
  frames.push_back(symbol);
  return frames;
}

// "void ns::F<int>(int) const" gives "ns::F".
std::string ShortName(const std::string& mangled) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string full = Demangle(mangled.c_str());
  for (std::size_t at = 0; (at = full.find(kAnonymous)) != std::string::npos;) {
    full.erase(at, kAnonymous.size());
  }
  std::string name;
  int depth = 0;
  for (const char c : full) {
    if (c == '<' || c == '(' || c == '[') {
      ++depth;
    } else if (c == '>' || c == ')' || c == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0) {
      name += c;
    }
  }
  for (std::size_t at = 0; (at = name.find(" const")) != std::string::npos && full != mangled &&
                           (at + 6 == name.size() || name[at + 6] == ':');) {
    name.erase(at, 6);
  }
  const std::string_view trimmed = Trim(name);
  const std::size_t space = trimmed.substr(0, trimmed.find("operator")).rfind(' ');
  return fmt::format("{}{}", trimmed.substr(full == mangled ? 0 : space + 1),
                     trimmed.ends_with("operator") ? "()" : "");
}

bool IsLaunchStub(std::string_view name) { return name.find("__device_stub") != name.npos; }

// Code between the program and the runtime, which says nothing of where the mistake is.
bool IsPlumbing(const Frame& frame, const std::string& name) {
  constexpr std::string_view kPrefixes[] = {
      "__cuda", "cudaLaunchKernel", "thrust::", "cub::", "cuda::", "std::", "gpurig::"};
  return name.empty() || FindExport(name.c_str()) != nullptr ||
         (is_kernel != nullptr && is_kernel(reinterpret_cast<const void*>(frame.start))) ||
         frame.place.find("/include/c++/") != std::string::npos ||
         frame.place.find("/cuda_runtime.h:") != std::string::npos ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// Code that calls the program.
bool IsStartUp(std::string_view name) {
  return name.starts_with("testing::") || name.starts_with("__libc") ||
         name.find("/libc.so") != name.npos || name.find("/libstdc++.so") != name.npos ||
         name == "execute_native_thread_routine" || name == "start_thread";
}

std::string DescribeCalls(const std::vector<std::uintptr_t>& calls) {
  std::vector<std::string> shown;
  std::string outermost;
  bool after_stub = false;
  bool done = false;
  for (std::size_t i = 0; i < calls.size() && !done; ++i) {
    for (const Frame& frame : Symbolise(calls[i])) {
      const std::string name = ShortName(frame.function);
      done = IsStartUp(name) || shown.size() == kFramesShown;
      if (done) break;
      // A launch stub's caller is the kernel's own host function.
      const bool inlined_kernel = after_stub && frame.start == 0;
      after_stub = IsLaunchStub(name);
      if (after_stub || inlined_kernel) continue;
      outermost = frame.place.empty() ? name : fmt::format("{} ({})", name, frame.place);
      if (IsPlumbing(frame, name) || std::ranges::count(shown, outermost) != 0) continue;
      shown.push_back(outermost);
    }
  }
  if (!shown.empty()) return Join(shown, ", from ");
  return outermost.empty() ? "the last statement of an optimised function" : outermost;
}

}  // namespace

Site Site::Capture() {
  struct Stacks {
    std::mutex mutex;
    std::set<Stack> all;
  };
  Stack stack;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* out) {
        Stack& found = *static_cast<Stack*>(out);
        const std::uintptr_t next = _Unwind_GetIP(context);
        const bool ours = next >= reinterpret_cast<std::uintptr_t>(__ehdr_start) &&
                          next < reinterpret_cast<std::uintptr_t>(__etext);
        if (!ours && next != 0) found.calls[found.size++] = next - 1;
        return found.size < found.calls.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &stack);
  auto& stacks = Immortal<Stacks>();
  const std::lock_guard lock(stacks.mutex);
  Site site;
  site.stack_ = &*stacks.all.insert(stack).first;
  return site;
}

std::string Site::Describe() const {
  struct Descriptions {
    std::mutex mutex;
    std::map<const Stack*, std::string> all;
  };
  if (stack_ == nullptr) return "an unknown function";
  auto& descriptions = Immortal<Descriptions>();
  const std::lock_guard lock(descriptions.mutex);
  std::string& text = descriptions.all[stack_];
  if (text.empty()) {
    text = DescribeCalls({stack_->calls.begin(), stack_->calls.begin() + stack_->size});
  }
  return text;
}

// The loader moves code by whole pages.
std::uint64_t Site::Fingerprint() const {
  std::uint64_t hash = 0;
  for (std::size_t i = 0; stack_ != nullptr && i < stack_->size; ++i) {
    hash = hash * 1'000'003 + stack_->calls[i] % 4096;
  }
  return hash;
}

void Site::LeaveOutKernels(bool (*test)(const void*)) { is_kernel = test; }

std::vector<const void*> Site::Callers() const {
  std::vector<const void*> callers;
  for (std::size_t i = 0; stack_ != nullptr && i < stack_->size; ++i) {
    callers.push_back(reinterpret_cast<const void*>(stack_->calls[i]));
  }
  return callers;
}

bool Site::PassesThrough(const char* name) const {
  return std::ranges::any_of(Callers(), [=](const void* call) {
    Dl_info info{};
    return dladdr(call, &info) != 0 && std::strstr(info.dli_fname, name) != nullptr;
  });
}

std::string Demangle(const char* name) {
  // Without the check, a function named "f" would become "float".
  if (!std::string_view(name).starts_with("_Z")) return name;
  char* readable = abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
  std::string result = readable != nullptr ? readable : name;
  std::free(readable);
  return result;
}

}  // namespace gpurig::virt
