// The way from an NCCL export to the real library, for devices that are not emulated.
#pragma once

#include <string_view>

namespace gpurig::virt::nccl {

bool Emulated();

// The real library's `name`. On split devices it also makes the current device's context current.
void* RealFunction(const char* name);

// Ends the test if the real NCCL would refuse such a communicator on split devices. `id` holds the
// bytes of its unique id, and is empty when all its ranks are in this process.
void CheckSplitCommunicator(int rank_count, int device, std::string_view id);

}  // namespace gpurig::virt::nccl
