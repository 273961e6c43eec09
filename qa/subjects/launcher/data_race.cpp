// A real race, for ThreadSanitizer.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace {

int shared = 0;

TEST(Threads, Race) {
  std::atomic<bool> written = false;  // Relaxed, so it orders nothing.
  std::thread writer([&] {
    shared = 1;
    written.store(true, std::memory_order_relaxed);
  });
  while (!written.load(std::memory_order_relaxed)) std::this_thread::yield();
  shared = 2;
  writer.join();
  EXPECT_EQ(shared, 2);
}

TEST(Threads, None) { EXPECT_GE(shared, 0); }

}  // namespace
