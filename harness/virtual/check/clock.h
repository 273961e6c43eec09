// The happens-before order of the operations on emulated devices.
//
// Operations form timelines, normally one a stream. A clock holds, for each timeline, the last
// operation that precedes some point. It holds two orders: what certainly precedes, and what was
// only observed to in this run. What the host has seen end is noted on the operation itself, with
// the time, so a clock covers all of that with a number and stays short.
//
// A clock is a value. Place() and MarkSeen() change stamps, so the caller serialises those two.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "virtual/model/streams.h"

namespace gpurig::virt {

// A count of what the host has done: each submission and each finished wait takes the next value.
using HostTime = std::uint64_t;

enum class Order {
  kNone,
  kObserved,  // It came first in this run, perhaps by luck.
  kCertain,
};

// An operation's identity. Kept for as long as a clock or a record of an access needs it.
class Stamp {
 public:
  ~Stamp();

  std::string_view name;         // The call, unless it is a launch.
  const void* kernel = nullptr;  // The host function, for a launch.
  Site site;
  std::shared_ptr<StreamLabel> stream;  // Null for what the host does itself.
  HostTime submitted = 0;
  std::chrono::steady_clock::time_point started;
  std::uint32_t occurrence = 0;  // How many operations of the test had its site before it.

  // When some host thread could first know that the operation had ended.
  HostTime seen_at() const { return seen_at_; }

  // Also marks all that precedes it on its timeline.
  void MarkSeen(HostTime now);

 private:
  friend class Clock;
  static constexpr HostTime kNever = std::numeric_limits<HostTime>::max();

  bool continued_ = false;
  std::atomic<HostTime> seen_at_ = kNever;
  std::uint64_t timeline_ = 0;
  std::uint64_t position_ = 0;
  std::shared_ptr<Stamp> previous_;  // On the timeline, until this one is seen.
};

using StampPtr = std::shared_ptr<Stamp>;

// A flag publishes only some of a running kernel's accesses. So they are divided into series, and
// each series into epochs. To know a part is to know the earlier epochs of its series too.
struct Part {
  static constexpr std::uint32_t kWhole = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t epoch = kWhole;  // Only the kernel's end publishes kWhole.
  std::uint16_t series = 0;

  bool operator==(const Part&) const = default;
};

using Parts = std::vector<Part>;  // Sorted by series.

// Everything that precedes one operation, or one point in a thread.
class Clock {
 public:
  // What was seen by `retired` precedes it for certain, and what was seen by `seen` as observed.
  Clock() = default;
  Clock(HostTime retired, HostTime seen) : retired_(retired), seen_(seen) {}

  // With kObserved, even what is certain to `other` counts only as observed.
  void Join(const Clock& other, Order order = Order::kCertain);
  bool Includes(const Clock& other, Order order = Order::kCertain) const;

  // Like Join(), but all that `other` names counts as certain, and its two times are left out.
  void AddPointsOf(const Clock& other);
  void Add(const StampPtr& stamp);
  void Add(const StampPtr& stamp, Parts parts);
  void Retire(HostTime retired);

  // Gives the operation its place on a timeline. Call it once, when all it waits for is added.
  void Place(Stamp& stamp) const;

  Order OrderOf(const Stamp& stamp, Part part = {}) const;

  // True only if all that was added to `summary` certainly precedes. Shortens `summary` by what is
  // retired, so a clock that covers that in another way may get false afterwards.
  bool CoversAll(Clock& summary) const;

  // True if it knows only a part of some operation, which may therefore still be running.
  bool HasParts() const;
  bool IsAllCertain() const { return observed_.empty(); }

  void MarkSeen(HostTime now) const;

  HostTime seen() const { return seen_; }
  std::size_t size() const { return certain_.size() + observed_.size(); }

 private:
  struct Point {
    StampPtr stamp;
    std::shared_ptr<const Parts> parts;  // Null for the whole operation.
  };
  using Points = std::vector<Point>;  // Sorted by timeline.

  static void Merge(Points& into, const Point& point, HostTime horizon);
  template <typename Test>
  Order OrderWhere(const Stamp& stamp, Test parts_suffice) const;
  Order OrderOf(const Point& point) const;

  HostTime retired_ = 0;
  HostTime seen_ = 0;
  Points certain_;
  Points observed_;
};

using ClockPtr = std::shared_ptr<const Clock>;

}  // namespace gpurig::virt
