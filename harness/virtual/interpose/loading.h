// The files that the loader brings into the process.
#pragma once

#include <link.h>

#include <optional>
#include <string>

namespace gpurig::virt {

// True if the launcher has asked for virtual devices. Unlike GetSettings(), it judges no value.
bool IsSwitchedOn();

std::optional<dl_phdr_info> FileHolding(const void* address);

// Of this library.
std::string OwnPath();

}  // namespace gpurig::virt
