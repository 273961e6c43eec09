#include "virtual/model/executable.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "virtual/model/machine.h"

namespace gpurig::virt {
namespace {

// Nodes are paired in the order in which they were added, and so are their edges.
cudaGraphExecUpdateResult Compare(const Graph& own, const Graph& other, Node*& differing) {
  differing = nullptr;
  if (own.nodes.size() != other.nodes.size()) return cudaGraphExecUpdateErrorTopologyChanged;
  std::unordered_map<const Node*, const Node*> partners;
  for (std::size_t i = 0; i < own.nodes.size(); ++i) {
    partners[other.nodes[i].get()] = own.nodes[i].get();
  }
  for (std::size_t i = 0; i < own.nodes.size(); ++i) {
    const Node& old = *own.nodes[i];
    Node& next = *other.nodes[i];
    differing = &next;
    const auto partner = [&](const Node* node) { return partners[node]; };
    if (!std::ranges::equal(old.before, next.before, {}, {}, partner)) {
      return cudaGraphExecUpdateErrorTopologyChanged;
    }
    const cudaGraphNodeType type = next.work.type();
    if (old.work.type() != type) return cudaGraphExecUpdateErrorNodeTypeChanged;
    if (type == cudaGraphNodeTypeKernel && old.work.context != next.work.context) {
      return cudaGraphExecUpdateErrorUnsupportedFunctionChange;
    }
    if (!next.work.child) continue;
    if (const auto result = Compare(*old.work.child, *next.work.child, differing)) return result;
  }
  differing = nullptr;
  return cudaGraphExecUpdateSuccess;
}

void TakeOver(Graph& own, const Graph& other) {
  own.objects = other.objects;
  for (std::size_t i = 0; i < own.nodes.size(); ++i) {
    NodeWork& work = own.nodes[i]->work;
    if (work.child) {
      TakeOver(*work.child, *other.nodes[i]->work.child);
    } else {
      work = other.nodes[i]->work;
    }
  }
}

}  // namespace

cudaGraphExecUpdateResult Executable::Update(const Graph& graph, Node*& differing) {
  const cudaGraphExecUpdateResult result = Compare(*graph_, graph, differing);
  if (result == cudaGraphExecUpdateSuccess) TakeOver(*graph_, graph);
  return result;
}

void Executable::Spread(const Graph& graph, Steps& steps, UserReferences& objects) {
  objects.insert(graph.objects.begin(), graph.objects.end());
  const std::size_t start = steps.size() - 1;
  const Nodes sorted = graph.Sorted();
  std::unordered_map<const Node*, std::size_t> ends;
  std::unordered_set<const Node*> followed;
  for (const Node* node : sorted) {
    const bool runs =
        node->enabled && !std::holds_alternative<MarkCommand>(node->work.command.action);
    Step& step = steps.emplace_back(Step{runs ? &node->work : nullptr});
    for (const Node* earlier : node->before) step.before.push_back(ends[earlier]);
    if (step.before.empty()) step.before.push_back(start);
    followed.insert(node->before.begin(), node->before.end());
    if (node->work.child) Spread(*node->work.child, steps, objects);
    ends[node] = steps.size() - 1;
  }
  Step end;
  for (const Node* node : sorted) {
    if (!followed.contains(node)) end.before.push_back(ends[node]);
  }
  if (end.before.empty()) end.before.push_back(start);
  steps.push_back(std::move(end));
}

// A step continues a branch only if that ends in a step which it depends on anyway.
void Executable::AssignBranches(Steps& steps, ContextId launch_context) {
  std::vector<std::size_t> tails;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    const auto continued = std::ranges::find_if(step.before, [&](std::size_t earlier) {
      const std::size_t branch = steps[earlier].branch;
      return tails[branch] == earlier &&
             (step.work == nullptr || step.work->context == branches_[branch]->context());
    });
    if (continued != step.before.end()) {
      step.branch = steps[*continued].branch;
    } else {
      step.branch = tails.size();
      tails.emplace_back();
      branches_.resize(std::max(branches_.size(), tails.size()));
      const ContextId context = step.work != nullptr ? step.work->context : launch_context;
      StreamPtr& stream = branches_[step.branch];
      if (!stream || stream->context() != context) {
        stream = machine_.streams.NewHidden(context, site_);
        stream->label->of_graph = true;
      }
    }
    tails[step.branch] = i;
    for (const std::size_t earlier : step.before) {
      steps[earlier].awaited |= steps[earlier].branch != step.branch;
    }
  }
  steps.back().awaited = true;
}

// A launch cannot allocate what is still allocated, or free what is not.
cudaError_t Executable::CheckMemory(const Steps& steps) const {
  std::unordered_set<const Allocation*> allocated;
  for (const Step& step : steps) {
    if (step.work == nullptr) continue;
    if (const auto* allocate = std::get_if<AllocateCommand>(&step.work->command.action)) {
      const bool frees_first = (flags_ & cudaGraphInstantiateFlagAutoFreeOnLaunch) != 0;
      if (allocate->allocation->backed && !frees_first) return cudaErrorInvalidValue;
      allocated.insert(allocate->allocation.get());
    } else if (const auto* free = std::get_if<FreeCommand>(&step.work->command.action)) {
      const Allocation& allocation = *free->allocation;
      if (!allocation.backed && !allocated.contains(&allocation)) return cudaErrorInvalidValue;
    }
  }
  return cudaSuccess;
}

cudaError_t Executable::Run(const Caller& caller, const StreamPtr& stream, const NodeWork& work) {
  const auto& action = work.command.action;
  if (const auto* allocate = std::get_if<AllocateCommand>(&action)) {
    Allocation& allocation = *allocate->allocation;
    if (allocation.backed) {
      machine_.Enqueue(caller, stream, {FreeCommand{allocate->allocation, allocate->graph_claim}});
      machine_.memory.Unback(allocation);
    }
    if (!machine_.memory.Back(allocation)) return cudaErrorMemoryAllocation;
  } else if (const auto* free = std::get_if<FreeCommand>(&action)) {
    machine_.memory.Unback(*free->allocation);
  } else if (const auto* record = std::get_if<RecordCommand>(&action)) {
    record->event->captured = nullptr;
  }
  machine_.contexts.MarkOpen(work.context);
  return machine_.Enqueue(caller, stream, work.command);
}

cudaError_t Executable::Launch(const Caller& caller, const StreamPtr& stream) {
  Steps steps(1);
  UserReferences objects;
  Spread(*graph_, steps, objects);
  if (const cudaError_t error = CheckMemory(steps)) return error;
  AssignBranches(steps, stream->context());

  const auto wait = [&](const StreamPtr& later, const EventPtr& event) {
    if (event) machine_.Enqueue(caller, later, {WaitCommand{event}});
  };
  wait(branches_[0], machine_.MarkEnd(caller, stream));
  wait(branches_[0], last_launch_);
  cudaError_t error = cudaSuccess;
  std::vector<EventPtr> ends(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const StreamPtr& branch = branches_[step.branch];
    for (const std::size_t earlier : step.before) {
      if (steps[earlier].branch != step.branch) wait(branch, ends[earlier]);
    }
    if (step.work != nullptr && error == cudaSuccess) error = Run(caller, branch, *step.work);
    if (step.awaited) ends[i] = machine_.MarkEnd(caller, branch);
  }
  last_launch_ = ends.back();
  wait(stream, last_launch_);
  if (!objects.empty()) {
    // The launch keeps the program's objects alive until it has ended.
    machine_.Enqueue(caller, stream,
                     {LibraryCommand{.routine = [objects](const OperationPtr&) {}}});
  }
  return error;
}

}  // namespace gpurig::virt
