// The runtime API, decoded into requests of the model.
#pragma once

#include "virtual/front/handler.h"

namespace gpurig::virt {

struct RuntimeCalls {
  // These make objects, or submit commands that the rules look at, on every back end.
  Handlers modelled;
  // These are served only where no real runtime does that.
  Handlers emulated;
};

const RuntimeCalls& AllRuntimeCalls();

// Each of the folder's files adds its own.
void AddErrorCalls(RuntimeCalls& calls);
void AddDeviceCalls(RuntimeCalls& calls);
void AddPropertyCalls(RuntimeCalls& calls);
void AddStreamCalls(RuntimeCalls& calls);
void AddMemoryCalls(RuntimeCalls& calls);
void AddPoolCalls(RuntimeCalls& calls);
void AddCopyCalls(RuntimeCalls& calls);
void AddModuleCalls(RuntimeCalls& calls);
void AddKernelCalls(RuntimeCalls& calls);

// Null for an unknown handle. A null handle is the default stream of the current call.
inline StreamPtr FindStream(cudaStream_t handle) {
  return TheMachine().streams.Find(ThisCaller(), handle);
}

// Of the runtime's error with that number.
const char* ErrorText(int code);

}  // namespace gpurig::virt
