#include "virtual/check/shadow.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bitset>
#include <deque>
#include <memory>
#include <random>
#include <set>
#include <vector>
#include "virtual/check/ordering.h"

namespace gpurig::virt {
namespace {

using StreamHandle = std::shared_ptr<StreamLabel>;

// Drives the order as the scheduler does for one thread, with every operation ending as soon as it
// is submitted.
class History {
 public:
  const Step& Run(const StreamHandle& stream, const std::vector<const Step*>& after) {
    Step& step = steps_.emplace_back();
    step.stamp->stream = stream;
    ordering_.Submit(thread_, step);
    for (const Step* before : after) {
      if (before != nullptr) ordering_.Follow(step, *before, /*with_its_end=*/true);
    }
    ordering_.Start(step);
    ordering_.End();
    return step;
  }

  void HostWaits(const Step& step) {
    ordering_.Wait(thread_, std::array{&step}, /*with_their_ends=*/true, /*alone=*/true);
  }

  std::vector<Conflict> Touch(const Step& step, AccessKind kind,
                              const std::vector<ByteRange>& ranges) {
    ByteSet bytes;
    for (const ByteRange& range : ranges) bytes.Append(range);
    return shadow.Record({step.stamp, {}, kind}, {step.clock, std::make_shared<Clock>()}, bytes,
                         step.settled);
  }

  Shadow shadow;

 private:
  std::deque<Step> steps_;
  Ordering ordering_;
  Clock thread_;
};

bool Precedes(const Step& earlier, const Step& later) {
  return later.clock.OrderOf(*earlier.stamp) == Order::kCertain;
}

StreamHandle NewStream() { return std::make_shared<StreamLabel>(); }

std::vector<ByteRange> EveryOtherByte(std::uint64_t first, int count) {
  std::vector<ByteRange> ranges(count);
  for (int i = 0; i < count; ++i) ranges[i] = {first + 2 * i, first + 2 * i + 1};
  return ranges;
}

TEST(Shadow, StaysSmallWhenSmallWritesAlternateWithWholeReads) {
  History history;
  const StreamHandle stream = NewStream();
  for (std::uint64_t i = 0; i < 1000; ++i) {
    const Step& writer = history.Run(stream, {});
    history.Touch(writer, AccessKind::kWrite, {{i, i + 1}});
    const Step& reader = history.Run(stream, {&writer});
    history.Touch(reader, AccessKind::kRead, {{0, 1000}});
    history.HostWaits(reader);
  }
  EXPECT_LT(history.shadow.size(), 20U);
}

// Passing over every write for each read would take minutes.
TEST(Shadow, FindsTheOneUnorderedWriteAmongMany) {
  constexpr std::uint64_t kCount = 50'000;
  History history;
  const StreamHandle left = NewStream();
  const StreamHandle right = NewStream();
  const Step* last_left = nullptr;
  const Step* last_right = nullptr;
  for (std::uint64_t i = 0; i < kCount; ++i) {
    last_left = &history.Run(left, {last_left});
    history.Touch(*last_left, AccessKind::kWrite, {{i, i + 1}});
    last_right = &history.Run(right, {last_right});
    history.Touch(*last_right, AccessKind::kWrite, {{kCount + i, kCount + i + 1}});
    ASSERT_TRUE(history.Touch(*last_left, AccessKind::kRead, {{0, kCount}}).empty());
  }
  const Step& stray = history.Run(NewStream(), {last_left});
  history.Touch(stray, AccessKind::kWrite, {{777, 778}});
  const auto races =
      history.Touch(history.Run(left, {last_left}), AccessKind::kRead, {{0, kCount}});
  ASSERT_EQ(races.size(), 1U);
  EXPECT_EQ(races[0].first.stamp, stray.stamp);
}

TEST(Shadow, GivesTheBytesThatBothTouch) {
  History history;
  const Step& writer = history.Run(NewStream(), {});
  history.Touch(writer, AccessKind::kWrite, {{10, 20}});
  EXPECT_TRUE(history.Touch(history.Run(NewStream(), {}), AccessKind::kRead, {{20, 30}}).empty());
  const auto races = history.Touch(history.Run(NewStream(), {}), AccessKind::kRead, {{15, 30}});
  ASSERT_EQ(races.size(), 1U);
  EXPECT_EQ(races[0].first.stamp, writer.stamp);
  EXPECT_EQ(races[0].bytes, (ByteRange{15, 20}));
}

TEST(Shadow, KeepsStridedAccessesExactAndSmall) {
  History history;
  const auto write = [&](const std::vector<ByteRange>& ranges) {
    return history.Touch(history.Run(NewStream(), {}), AccessKind::kWrite, ranges);
  };
  write(EveryOtherByte(0, 5000));
  EXPECT_TRUE(write(EveryOtherByte(1, 5000)).empty());
  EXPECT_LT(history.shadow.size(), 10U);
  const auto races = write({{4001, 4002}});
  ASSERT_EQ(races.size(), 1U);
  EXPECT_EQ(races[0].first.stamp->submitted, 2U);
}

TEST(Shadow, DoesNotGrowWithRepeatedAccesses) {
  History history;
  const StreamHandle stream = NewStream();
  const Step* last = nullptr;
  for (int i = 0; i < 1000; ++i) {
    last = &history.Run(stream, {last});
    history.Touch(*last, AccessKind::kRead, {{0, 64}});
    history.Touch(*last, AccessKind::kWrite, EveryOtherByte(100, 300));
  }
  EXPECT_LT(history.shadow.size(), 10U);
}

TEST(Clock, StaysShortWhenEveryStepHasANewStream) {
  History history;
  const Step* first = &history.Run(NewStream(), {});
  const Step* last = first;
  for (int i = 0; i < 100'000; ++i) {
    last = &history.Run(NewStream(), {last});
  }
  EXPECT_EQ(last->clock.size(), 1U);
  EXPECT_TRUE(Precedes(*first, *last));
}

TEST(Clock, StaysShortWhenOneStreamForksAndJoinsNewOnes) {
  History history;
  const StreamHandle trunk = NewStream();
  const Step* last = &history.Run(trunk, {});
  for (int i = 0; i < 1000; ++i) {
    const Step& left = history.Run(NewStream(), {last});
    const Step& right = history.Run(NewStream(), {last});
    last = &history.Run(trunk, {last, &left, &right});
  }
  EXPECT_LT(last->clock.size(), 6U);
}

TEST(Shadow, RemembersEveryUnorderedReader) {
  History history;
  for (int i = 0; i < 1000; ++i) {
    history.Touch(history.Run(NewStream(), {}), AccessKind::kRead, {{0, 64}});
  }
  const Step& writer = history.Run(NewStream(), {});
  EXPECT_EQ(history.Touch(writer, AccessKind::kWrite, {{63, 64}}).size(), 1000U);
}

TEST(Clock, AWaitByTheHostOrdersOnlyWhatIsSubmittedLater) {
  History history;
  const Step& producer = history.Run(NewStream(), {});
  const Step& early = history.Run(NewStream(), {});
  history.HostWaits(producer);
  EXPECT_FALSE(Precedes(producer, early));
  EXPECT_TRUE(Precedes(producer, history.Run(NewStream(), {})));
}

// The model keeps every access, and the full set of predecessors of each.
struct Modelled {
  const Step* step;
  std::set<int> before;
  AccessKind kind;
  std::bitset<4096> bytes;
};

// A crowded program has many tiny accesses, and a few wide ones that pass over them.
Modelled RandomAccess(std::mt19937& random, bool crowded, std::vector<ByteRange>& ranges) {
  constexpr AccessKind kKinds[] = {AccessKind::kRead, AccessKind::kRead, AccessKind::kRead,
                                   AccessKind::kAtomic, AccessKind::kWrite};
  Modelled access{.kind = kKinds[random() % 5]};
  const std::uint64_t begin = random() % 3000;
  ranges = random() % 5 == 0 ? EveryOtherByte(begin, 300)
                             : std::vector<ByteRange>{{begin, begin + 1 + random() % 400}};
  if (crowded && random() % 8 != 0) ranges = {{begin / 8, begin / 8 + 1 + random() % 2}};
  for (const ByteRange& range : ranges) {
    for (auto byte = range.begin; byte < range.end; ++byte) access.bytes.set(byte);
  }
  return access;
}

// True if the program ended in a race.
bool CheckRandomProgram(unsigned seed) {
  std::mt19937 random(seed);
  History history;
  std::vector<Modelled> model;
  std::vector<std::pair<StreamHandle, int>> streams(3);
  std::set<int> known;
  const bool crowded = seed % 4 == 0;
  for (int index = 0; index < (crowded ? 150 : 24); ++index) {
    auto& [stream, tail] = streams[random() % streams.size()];
    if (!stream || random() % 8 == 0) {
      stream = NewStream();
      tail = -1;
    }
    std::vector<ByteRange> ranges;
    Modelled access = RandomAccess(random, crowded, ranges);
    access.before = known;
    std::vector<const Step*> after;
    for (const int other : {tail, index - 1 - static_cast<int>(random() % (crowded ? 2 : 3))}) {
      if (other < 0) continue;
      after.push_back(model[other].step);
      access.before.insert(model[other].before.begin(), model[other].before.end());
      access.before.insert(other);
    }
    access.step = &history.Run(stream, after);
    tail = index;

    bool expected = false;
    for (int other = 0; other < index; ++other) {
      const bool ordered = access.before.contains(other);
      EXPECT_EQ(Precedes(*model[other].step, *access.step), ordered);
      const bool conflict = access.kind != model[other].kind || access.kind == AccessKind::kWrite;
      expected |= !ordered && conflict && (access.bytes & model[other].bytes).any();
    }
    EXPECT_EQ(!history.Touch(*access.step, access.kind, ranges).empty(), expected);
    if (expected) return true;
    model.push_back(access);
    if (random() % 6 == 0) {
      const int awaited = static_cast<int>(random() % model.size());
      history.HostWaits(*model[awaited].step);
      known.insert(model[awaited].before.begin(), model[awaited].before.end());
      known.insert(awaited);
    }
  }
  return false;
}

TEST(Shadow, FindsTheFirstRaceOfARandomProgramExactlyWhenAModelDoes) {
  constexpr int kPrograms = 1000;
  int racy = 0;
  for (int seed = 0; seed < kPrograms && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    racy += CheckRandomProgram(seed) ? 1 : 0;
  }
  EXPECT_GT(racy, kPrograms / 10);
  EXPECT_LT(racy, kPrograms * 19 / 20);
}

}  // namespace
}  // namespace gpurig::virt
