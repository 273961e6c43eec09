// Conflicts that luck may have ordered. One run notes them. The next holds back the first operation
// of each: if the second comes meanwhile, they race, and if the program waits, it is legal.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/protocol.h"
#include "virtual/check/shadow.h"
#include "virtual/model/kernels.h"

namespace gpurig::virt {

class Suspicions {
 public:
  Suspicions(Kernels& kernels, std::vector<protocol::Suspicion> holds)
      : kernels_(kernels), confirming_(!holds.empty()), holds_(std::move(holds)) {}

  // Gives the operation its occurrence.
  void Count(Stamp& stamp);

  void Note(const Conflict& conflict);

  // Blocks if the operation is one of those to hold back.
  void HoldIfSuspect(const Stamp& stamp);

  // Nothing is held while the test ends, since no more work will come.
  void BeginEndOfTest();
  // Tells the launcher of the test's suspicions, and forgets them.
  void EndTest();

 private:
  // Of one pair of call sites. In a loop, the round with a pause in it is the likeliest to be
  // wrong. The second is the first that can mistake an earlier round's signal for its own.
  struct Pair {
    StampPtr first;
    StampPtr second;
    protocol::Suspicion first_round;
    protocol::Suspicion second_round;
    protocol::Suspicion longest;
    protocol::Suspicion last_round;
  };

  void Send(const Pair& pair) const;

  Kernels& kernels_;
  const bool confirming_;

  std::mutex mutex_;
  std::unordered_map<const void*, std::uint32_t> occurrences_;  // By site.
  std::map<std::pair<const void*, const void*>, Pair> pairs_;
  std::vector<protocol::Suspicion> holds_;  // Those that have not come yet.
  std::deque<const Stamp*> held_;
  std::condition_variable changed_;
  bool ending_ = false;
};

}  // namespace gpurig::virt
