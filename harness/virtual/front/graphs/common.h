// What the calls on graphs share. They hold the lock of the graphs while they use a graph or a
// node.
#pragma once

#include <cstdint>
#include <span>

#include "virtual/front/calls.h"

namespace gpurig::virt {

// As cudaGraphEdgeData, which older toolkits lack. Any other value than 0 lets two kernels overlap.
using EdgeData = std::uint64_t;

inline Graphs& TheGraphs() { return TheMachine().graphs; }

// Calls `use` under the lock with the graph, node or executable graph that has this handle.
template <typename Handle, typename Use>
cudaError_t WithFound(Handle handle, Use use) {
  const auto lock = TheGraphs().Lock();
  const auto found = TheGraphs().Find(handle);
  return found ? use(found) : cudaErrorInvalidValue;
}

// An executable graph's own copy of a node. Null if it has none, or for an unknown handle.
inline Node* FindCopy(const Executable& executable, cudaGraphNode_t handle) {
  const Node* original = TheGraphs().Find(handle);
  return original != nullptr ? executable.CopyOf(*original) : nullptr;
}

// Fails unless each is a node of `graph`, and is named once.
cudaError_t FindNodes(const Graph& graph, const cudaGraphNode_t* handles, const EdgeData* edges,
                      std::size_t count, Nodes& nodes);

}  // namespace gpurig::virt
