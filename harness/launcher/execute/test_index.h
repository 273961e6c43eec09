// Finds a binary's tests by the names that its workers report, and names them in filters.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/filter.h"
#include "launcher/model/catalog.h"

namespace gpurig {

inline constexpr std::uint32_t kNoTest = UINT32_MAX;

class TestIndex {
 public:
  explicit TestIndex(const Binary& binary);

  const Binary& binary() const { return binary_; }

  // The first test that GoogleTest would report under this name, or kNoTest.
  std::uint32_t Find(std::string_view reported_name) const;
  // GoogleTest allows two tests of one name. The next such test, or kNoTest.
  std::uint32_t NextNamesake(std::uint32_t test) const { return next_namesake_[test]; }

  // Selects these tests, and as few others as their names allow.
  std::string FilterFor(const std::vector<std::uint32_t>& tests) const;

  // How many of these tests, from the first, one process should take. GoogleTest copies the filter
  // for every test that it runs, so a long scattered selection is cheaper in several processes.
  std::size_t AffordableCount(std::vector<std::uint32_t> tests) const;

 private:
  const Binary& binary_;
  std::unordered_map<std::string_view, std::uint32_t> first_;
  std::vector<std::uint32_t> next_namesake_;
  FilterBuilder filters_;
};

}  // namespace gpurig
