// Sends the calls that a file makes to its own copy of the CUDA runtime to our exports instead.
// Only memory is changed, and only the entries of the runtime's public functions.
#pragma once

#include <link.h>

#include <string>

namespace gpurig::virt {

// Must come before the file's constructors, which register its kernels.
void RedirectStaticRuntime(const dl_phdr_info& file);

// True once a copy has been redirected.
bool HasStaticRuntime();

// Ends the process if one of them is of another major version than this library was built for.
void CheckStaticRuntimeVersions();

// Why the copy in the file that holds `address` was not redirected, and the way out. Empty if there
// is no such copy.
std::string DescribeUnredirected(const void* address);

}  // namespace gpurig::virt
