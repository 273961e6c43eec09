// Follows what starting a process costs, for each binary and tier of a run.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "launcher/model/attempt.h"
#include "launcher/run/plan.h"
#include "launcher/schedule/start_cost.h"

namespace gpurig {

class StartCosts {
 public:
  explicit StartCosts(const Catalog& catalog) : catalog_(catalog) {}

  // The verdicts are those of one job of the group.
  void Observe(const Group& group, const Verdicts& verdicts);
  StartTime Estimate(const Group& group) { return Of(group).Estimate(); }

  // For each binary of the catalog.
  std::vector<LearntTimes> Learnt() const;

 private:
  StartCost& Of(const Group& group);

  const Catalog& catalog_;
  std::map<std::pair<std::size_t, std::size_t>, StartCost> costs_;
};

}  // namespace gpurig
