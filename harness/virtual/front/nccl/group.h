// The calling thread's group of NCCL calls. A call outside a group is a group of one.
#pragma once

#include <nccl.h>

#include "virtual/front/nccl/task.h"
#include "virtual/front/nccl/transfer.h"

namespace gpurig::virt::nccl {

void StartGroup();

// The outermost end forms the group's communicators, and queues its transfers in their streams. If
// a call in the group was refused, it does neither and returns that call's error.
ncclResult_t EndGroup();

// Makes the open group, if there is one, fail with `result`. Returns `result`.
ncclResult_t SpoilGroup(ncclResult_t result);

// Adds a call that forms `made`, which may be null. `*handle` is cleared if that fails.
ncclResult_t AddSetup(Lane lane, const CommunicatorPtr& made, ncclComm_t* handle);

// Adds a call that moves data. Its arguments must have been checked.
ncclResult_t AddTransfer(const CommunicatorPtr& communicator, const Signature& call,
                         const Operands& operands, cudaStream_t stream);

}  // namespace gpurig::virt::nccl
