// NCCL's calls on emulated devices: their argument checks and their findings.
#pragma once

#include <nccl.h>

#include "virtual/front/nccl/communicator.h"
#include "virtual/front/nccl/signature.h"

namespace gpurig::virt::nccl {

// Each returns what NCCL documents for its arguments. `config` may be null.

ncclResult_t InitRank(ncclComm_t* handle, int rank_count, const ncclUniqueId& id, int rank,
                      const ncclConfig_t* config);
ncclResult_t InitAll(ncclComm_t* handles, int count, const int* devices);
ncclResult_t SplitCommunicator(ncclComm_t handle, int color, int key, ncclComm_t* child,
                               const ncclConfig_t* config);
ncclResult_t Finalize(ncclComm_t handle);
ncclResult_t Leave(ncclComm_t handle, Presence how);
ncclResult_t Query(ncclComm_t handle, int Communicator::*field, int* answer);
ncclResult_t AsyncError(ncclComm_t handle, ncclResult_t* answer);
ncclResult_t CreatePreMulSum(ncclRedOp_t* reduction, const void* scalar, ncclDataType_t type,
                             ncclScalarResidence_t residence, ncclComm_t handle);
ncclResult_t DestroyReduction(ncclRedOp_t reduction, ncclComm_t handle);

// A buffer or stream of the wrong device is a finding, and the call goes ahead, as in NCCL.
ncclResult_t Submit(Signature call, const void* input, void* output, ncclComm_t handle,
                    cudaStream_t stream);

}  // namespace gpurig::virt::nccl
