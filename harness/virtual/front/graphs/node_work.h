// From each of CUDA's descriptions of a node to its work. The same functions serve the calls that
// add a node, that change one, and that change its copy in an executable graph.
#pragma once

#include "virtual/front/graphs/common.h"

namespace gpurig::virt {

cudaError_t EmptyWork(NodeWork& work);
cudaError_t KernelWork(NodeWork& work, const cudaKernelNodeParams* kernel);
cudaError_t CopyWork(NodeWork& work, const cudaMemcpy3DParms* box);
cudaError_t LinearCopyWork(NodeWork& work, void* to, const void* from, std::size_t size,
                           cudaMemcpyKind kind);
cudaError_t ToSymbolWork(NodeWork& work, const void* symbol, const void* from, std::size_t size,
                         std::size_t offset, cudaMemcpyKind kind);
cudaError_t FromSymbolWork(NodeWork& work, void* to, const void* symbol, std::size_t size,
                           std::size_t offset, cudaMemcpyKind kind);
cudaError_t SetWork(NodeWork& work, const cudaMemsetParams* set);
cudaError_t HostWork(NodeWork& work, const cudaHostNodeParams* host);
cudaError_t ChildWork(NodeWork& work, cudaGraph_t child);
cudaError_t RecordWork(NodeWork& work, cudaEvent_t event);
cudaError_t WaitWork(NodeWork& work, cudaEvent_t event);
cudaError_t AllocateWork(NodeWork& work, cudaMemAllocNodeParams* allocate);
cudaError_t FreeWork(NodeWork& work, void* pointer);

// The driver's. A null context is the current one.
cudaError_t FunctionWork(NodeWork& work, const CUDA_KERNEL_NODE_PARAMS* kernel);
cudaError_t DriverCopyWork(NodeWork& work, const CUDA_MEMCPY3D* box);
cudaError_t CopyWorkIn(NodeWork& work, const CUDA_MEMCPY3D* box, CUcontext context);
cudaError_t SetWorkIn(NodeWork& work, const cudaMemsetParams* set, CUcontext context);

#if CUDART_VERSION >= 12020
// In a call of the driver, `any` is a CUgraphNodeParams.
cudaError_t AnyWork(NodeWork& work, cudaGraphNodeParams* any);
#endif

}  // namespace gpurig::virt
