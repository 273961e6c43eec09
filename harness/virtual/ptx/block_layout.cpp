#include <algorithm>
#include <utility>

#include "virtual/ptx/code.h"

namespace gpurig::ptx {
namespace {

constexpr u32 kNoBlock = ~u32{0};

struct BasicBlock {
  u32 begin = 0;
  u32 end = 0;
  u32 fall_through = kNoBlock;
  std::vector<u32> successors;
  std::vector<u32> predecessors;
};

// Also rewrites each label in the code as a block's index.
std::vector<BasicBlock> FindBlocks(Code& code, const std::vector<u32>& labels) {
  std::vector<Instruction>& all = code.instructions;
  std::vector<bool> starts(all.size() + 1);
  starts[0] = true;
  for (u32 i = 0; i < all.size(); ++i) {
    if (all[i].flow != Flow::kNext) starts[i + 1] = true;
    if (all[i].flow == Flow::kBranch) starts[labels[all[i].value]] = true;
  }
  for (const auto& table : code.tables) {
    for (const s64 label : table) starts[labels[label]] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<u32> block_of(all.size());
  for (u32 i = 0; i < all.size(); ++i) {
    if (starts[i]) blocks.emplace_back().begin = i;
    blocks.back().end = i + 1;
    block_of[i] = blocks.size() - 1;
  }
  for (u32 index = 0; index < blocks.size(); ++index) {
    BasicBlock& block = blocks[index];
    Instruction& last = all[block.end - 1];
    const auto link = [&](s64& label) {
      label = block_of[labels[label]];
      block.successors.push_back(label);
    };
    if (last.flow == Flow::kBranch) link(last.value);
    if (last.flow == Flow::kTable) std::ranges::for_each(code.tables[last.value], link);
    if (last.flow == Flow::kNext || last.guard != 0) {
      block.fall_through = index + 1;
      block.successors.push_back(index + 1);
    }
    for (const u32 successor : block.successors) blocks[successor].predecessors.push_back(index);
  }
  return blocks;
}

std::vector<u32> ReversePostOrder(const std::vector<BasicBlock>& blocks) {
  std::vector<u32> order;
  std::vector<bool> seen(blocks.size());
  std::vector<std::pair<u32, u32>> stack = {{0, 0}};
  seen[0] = true;
  while (!stack.empty()) {
    auto& [block, visited] = stack.back();
    if (visited == blocks[block].successors.size()) {
      order.push_back(block);
      stack.pop_back();
    } else if (const u32 next = blocks[block].successors[visited++]; !seen[next]) {
      seen[next] = true;
      stack.emplace_back(next, 0);
    }
  }
  std::ranges::reverse(order);
  return order;
}

// Moves each loop's exits behind its body, so that lanes that leave early wait for the rest.
void GatherLoops(const std::vector<BasicBlock>& blocks, std::vector<u32>& order) {
  std::vector<u32> position(blocks.size(), kNoBlock);
  for (u32 i = 0; i < order.size(); ++i) position[order[i]] = i;
  std::vector<u32> loop_of(blocks.size(), kNoBlock);
  for (u32 head = 0; head < order.size(); ++head) {
    u32 last = head;
    std::vector<u32> pending = {order[head]};
    while (!pending.empty()) {
      const u32 member = pending.back();
      pending.pop_back();
      for (const u32 before : blocks[member].predecessors) {
        const u32 at = position[before];
        if (at == kNoBlock || at <= head || loop_of[before] == head) continue;
        loop_of[before] = head;
        last = std::max(last, at);
        pending.push_back(before);
      }
    }
    std::stable_partition(order.begin() + head + 1, order.begin() + last + 1,
                          [&](u32 block) { return loop_of[block] == head; });
    for (u32 i = head; i <= last; ++i) position[order[i]] = i;
  }
}

// Adds, drops or inverts the branch that ends `out`, given the block that will follow.
void JoinTo(std::vector<Instruction>& out, u32 fall_through, u32 following) {
  Instruction& last = out.back();
  const bool branches_there = last.flow == Flow::kBranch && last.value == following;
  if (fall_through == kNoBlock) {
    if (branches_there) out.pop_back();
  } else if (fall_through != following && branches_there) {
    last.guard_flip = ~last.guard_flip;
    last.value = fall_through;
  } else if (fall_through != following) {
    Instruction& jump = out.emplace_back();
    jump.run = RunBranch;
    jump.value = fall_through;
    jump.flow = Flow::kBranch;
  }
}

// A loop's blocks lie together, and it ends with a backward branch.
void MarkLoops(std::vector<Instruction>& instructions) {
  s64 head = std::ssize(instructions);
  for (s64 i = head - 1; i >= 0; --i) {
    Instruction& instruction = instructions[i];
    if (instruction.flow == Flow::kBranch) head = std::min(head, i + instruction.value);
    instruction.in_loop = head <= i;
  }
}

}  // namespace

std::vector<u32> LayOutBlocks(Code& code, const std::vector<u32>& labels) {
  const std::vector<BasicBlock> blocks = FindBlocks(code, labels);
  std::vector<u32> order = ReversePostOrder(blocks);
  GatherLoops(blocks, order);

  std::vector<Instruction> out;
  out.reserve(code.instructions.size());
  std::vector<u32> starts;
  std::vector<s64> start_of(blocks.size());
  for (u32 i = 0; i < order.size(); ++i) {
    const BasicBlock& block = blocks[order[i]];
    starts.push_back(out.size());
    start_of[order[i]] = starts.back();
    out.insert(out.end(), code.instructions.begin() + block.begin,
               code.instructions.begin() + block.end);
    JoinTo(out, block.fall_through, i + 1 < order.size() ? order[i + 1] : kNoBlock);
  }
  for (u32 i = 0; i < out.size(); ++i) {
    if (out[i].flow == Flow::kBranch) out[i].value = start_of[out[i].value] - i;
    if (out[i].flow != Flow::kTable) continue;
    for (s64& target : code.tables[out[i].value]) target = start_of[target] - i;
  }
  MarkLoops(out);
  code.instructions = std::move(out);
  return starts;
}

}  // namespace gpurig::ptx
