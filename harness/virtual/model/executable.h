// An instantiated graph. A launch submits its commands to streams of its own, one for each branch,
// so nodes are ordered by their edges and by nothing else.
#pragma once

#include <driver_types.h>

#include <vector>

#include "virtual/model/caller.h"
#include "virtual/model/graph.h"

namespace gpurig::virt {

class Executable {
 public:
  Executable(Machine& machine, const Graph& graph, unsigned long long flags, const Site& site)
      : machine_(machine), graph_(graph.Clone()), flags_(flags), site_(site) {}

  unsigned long long flags() const { return flags_; }

  // Its own copy of a node of the graph that it was made from, or null.
  Node* CopyOf(const Node& original) const { return graph_->FindCopyOf(original); }

  // Follows the stream's work, and its own earlier launches.
  cudaError_t Launch(const Caller& caller, const StreamPtr& stream);

  // Takes over the work of a graph of the same shape, or changes nothing and names the node that
  // differs.
  cudaGraphExecUpdateResult Update(const Graph& graph, Node*& differing);

 private:
  // A node, with the child graphs spread out.
  struct Step {
    const NodeWork* work = nullptr;  // Null if there is nothing to run.
    std::vector<std::size_t> before;
    std::size_t branch = 0;
    bool awaited = false;  // By a step of another branch, or by the end of the launch.
  };
  using Steps = std::vector<Step>;

  // Adds the graph's steps after the last one, and then one that follows them all.
  static void Spread(const Graph& graph, Steps& steps, UserReferences& objects);
  void AssignBranches(Steps& steps, ContextId launch_context);
  cudaError_t CheckMemory(const Steps& steps) const;
  cudaError_t Run(const Caller& caller, const StreamPtr& stream, const NodeWork& work);

  Machine& machine_;
  GraphPtr graph_;
  unsigned long long flags_;
  Site site_;
  std::vector<StreamPtr> branches_;
  EventPtr last_launch_;
};

}  // namespace gpurig::virt
