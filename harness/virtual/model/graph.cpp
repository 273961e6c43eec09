#include "virtual/model/graph.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <unordered_map>

namespace gpurig::virt {

cudaGraphNodeType NodeWork::type() const {
  const auto is = [this]<typename Action>(std::type_identity<Action>) {
    return std::holds_alternative<Action>(command.action);
  };
  if (child) return cudaGraphNodeTypeGraph;
  if (is(std::type_identity<MarkCommand>())) return cudaGraphNodeTypeEmpty;
  if (is(std::type_identity<CopyCommand>())) return cudaGraphNodeTypeMemcpy;
  if (is(std::type_identity<SetCommand>())) return cudaGraphNodeTypeMemset;
  if (is(std::type_identity<AllocateCommand>())) return cudaGraphNodeTypeMemAlloc;
  if (is(std::type_identity<FreeCommand>())) return cudaGraphNodeTypeMemFree;
  if (is(std::type_identity<RecordCommand>())) return cudaGraphNodeTypeEventRecord;
  if (is(std::type_identity<WaitCommand>())) return cudaGraphNodeTypeWaitEvent;
  if (is(std::type_identity<HostFunctionCommand>())) return cudaGraphNodeTypeHost;
  return cudaGraphNodeTypeKernel;
}

Node& Graph::Add(NodeWork work, Nodes before) {
  Node& node = *nodes.emplace_back(std::make_shared<Node>());
  node.graph = this;
  node.work = std::move(work);
  node.before = std::move(before);
  return node;
}

void Graph::Remove(const Node& node) {
  for (const NodePtr& other : nodes) std::erase(other->before, &node);
  std::erase_if(nodes, [gone = &node](const NodePtr& other) { return other.get() == gone; });
}

GraphPtr Graph::Clone() const {
  auto clone = std::make_shared<Graph>();
  clone->objects = objects;
  std::unordered_map<const Node*, Node*> copies;
  for (const NodePtr& node : nodes) {
    Node& copy = clone->Add(node->work, node->before);
    if (copy.work.child) copy.work.child = copy.work.child->Clone();
    copy.origin = node;
    copy.attributes = node->attributes;
    copies[node.get()] = &copy;
  }
  for (const NodePtr& copy : clone->nodes) {
    for (Node*& earlier : copy->before) earlier = copies[earlier];
  }
  return clone;
}

Node* Graph::FindCopyOf(const Node& original) const {
  for (const NodePtr& node : nodes) {
    if (node->origin.lock().get() == &original) return node.get();
    if (!node->work.child) continue;
    if (Node* found = node->work.child->FindCopyOf(original)) return found;
  }
  return nullptr;
}

Nodes Graph::Sorted() const {
  std::unordered_map<const Node*, std::vector<std::size_t>> followers;
  std::vector<std::size_t> blockers(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const Node* earlier : nodes[i]->before) followers[earlier].push_back(i);
    blockers[i] = nodes[i]->before.size();
    if (blockers[i] == 0) ready.push(i);
  }
  Nodes sorted;
  while (!ready.empty()) {
    sorted.push_back(nodes[ready.top()].get());
    ready.pop();
    for (const std::size_t later : followers[sorted.back()]) {
      if (--blockers[later] == 0) ready.push(later);
    }
  }
  return sorted;
}

bool Graph::HasCycle() const {
  return Sorted().size() != nodes.size() || std::ranges::any_of(nodes, [](const NodePtr& node) {
           return node->work.child && node->work.child->HasCycle();
         });
}

bool Graph::OwnsMemory() const {
  return std::ranges::any_of(nodes, [](const NodePtr& node) {
    const cudaGraphNodeType type = node->work.type();
    return type == cudaGraphNodeTypeMemAlloc || type == cudaGraphNodeTypeMemFree ||
           (node->work.child && node->work.child->OwnsMemory());
  });
}

}  // namespace gpurig::virt
