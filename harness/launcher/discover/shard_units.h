// Tests that must be in the same shard: those of a `serial` rule and, where the shards work in one
// folder at once, those that a fixture, a dependency or a resource lock ties together.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/model/catalog.h"

namespace gpurig {

class ShardUnits {
 public:
  explicit ShardUnits(bool shards_share_files) : shards_share_files_(shards_share_files) {}

  // Tests are numbered from 0 as they are added.
  void Add(const Binary& binary, const Test& test);
  // Equal for the tests of one unit, once all have been added.
  std::size_t UnitOf(std::size_t test);

 private:
  // Joins the latest test with the first that had this tie.
  void Tie(const std::string& tie);

  bool shards_share_files_;
  std::vector<std::size_t> parent_;
  std::map<std::string, std::size_t> first_with_;
};

}  // namespace gpurig
