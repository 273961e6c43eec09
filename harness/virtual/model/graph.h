// A graph is stored commands, and the order between them.
#pragma once

#include <driver_types.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "virtual/model/command.h"

namespace gpurig::virt {

struct Graph;
struct Node;
using GraphPtr = std::shared_ptr<Graph>;
using NodePtr = std::shared_ptr<Node>;
using Nodes = std::vector<Node*>;

// An object of the program's, which is destroyed when nothing refers to it any more.
struct UserObject {
  void* data = nullptr;
  cudaHostFn_t destroy = nullptr;
};
using UserReferences = std::map<std::shared_ptr<UserObject>, std::uint64_t>;

// What a node does.
struct NodeWork {
  Command command;  // A MarkCommand for an empty node, and for a child graph.
  ContextId context = 0;
  GraphPtr child;

  // As the program gave them, for when it asks.
  std::optional<cudaMemcpy3DParms> copy;
  std::vector<cudaMemAccessDesc> access;

  cudaGraphNodeType type() const;
};

struct Node : std::enable_shared_from_this<Node> {
  Graph* graph = nullptr;
  NodeWork work;
  Nodes before;                // In the order in which the edges were added.
  std::weak_ptr<Node> origin;  // The node that this is a copy of.
  bool enabled = true;
  std::map<int, cudaLaunchAttributeValue> attributes;
  std::vector<void*> arguments;  // For the program, which may ask for a kernel's.
  std::uintptr_t handle = 0;     // See HandleTable.
};

struct Graph {
  std::vector<NodePtr> nodes;  // In the order in which they were added.
  UserReferences objects;
  bool capturing = false;
  std::weak_ptr<void> instance;  // Its last executable graph.
  std::uintptr_t handle = 0;

  Node& Add(NodeWork work, Nodes before);
  void Remove(const Node& node);

  // A deep copy.
  GraphPtr Clone() const;

  // The node, in this graph or a child, that was copied from `original`. Null if there is none.
  Node* FindCopyOf(const Node& original) const;

  // Each node comes after those that it depends on, and otherwise in the order in which they were
  // added. Nodes on a cycle are left out.
  Nodes Sorted() const;
  bool HasCycle() const;

  // True if it, or a child, allocates or frees.
  bool OwnsMemory() const;
};

}  // namespace gpurig::virt
