// The way from a call on split devices to the real runtime.
#pragma once

#include "virtual/base/exports.h"

namespace gpurig::virt::split {

// A wrapper that translates the call, or else the real function. Asked before every call, on the
// calling thread, so that it can make the current device's context current.
void* Forward(const Export& call);

bool HasWrapper(const Export& call);

// Before a call of the driver. A library may have given the thread its first context.
void FollowFirstContext();

}  // namespace gpurig::virt::split
