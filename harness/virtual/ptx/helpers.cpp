#include "virtual/ptx/helpers.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include "virtual/base/library_scope.h"

namespace gpurig::ptx {

class Helpers::Pool {
 public:
  // Never destroyed, as kernels may outlive main. A forked child has no threads, so starts anew.
  static Pool& Get() {
    static std::atomic<Pool*> current = nullptr;
    Pool* pool = current;
    while (pool == nullptr || pool->process_ != getpid()) {
      auto made = std::make_unique<Pool>();
      if (current.compare_exchange_strong(pool, made.get())) return *made.release();
    }
    return *pool;
  }

  void Offer(Helpers& offer, std::size_t count) {
    const std::lock_guard lock(mutex_);
    offer.wanted_ = count;
    offers_.push_back(&offer);
    while (threads_ < count && StartThread()) ++threads_;
    offered_.notify_all();
  }

  void Withdraw(Helpers& offer) {
    std::unique_lock lock(mutex_);
    std::erase(offers_, &offer);
    finished_.wait(lock, [&] { return offer.working_ == 0; });
  }

 private:
  // The program's own signals belong on the program's own threads.
  bool StartThread() {
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    bool started = true;
    try {
      std::thread([this] { Serve(); }).detach();
    } catch (const std::system_error&) {
      started = false;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
  }

  [[noreturn]] void Serve() {
    const virt::LibraryScope scope;
    std::unique_lock lock(mutex_);
    while (true) {
      offered_.wait(lock, [&] { return !offers_.empty(); });
      Helpers& offer = *offers_.front();
      offers_.pop_front();
      if (--offer.wanted_ > 0) offers_.push_back(&offer);
      ++offer.working_;
      lock.unlock();
      offer.work_();
      lock.lock();
      if (--offer.working_ == 0) finished_.notify_all();
    }
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  std::deque<Helpers*> offers_;
  std::size_t threads_ = 0;
};

Helpers::~Helpers() {
  if (pool_ != nullptr) pool_->Withdraw(*this);
}

void Helpers::Invite(std::size_t count) {
  count = std::min(count, UsableCores() - 1);
  if (pool_ != nullptr || count == 0) return;
  pool_ = &Pool::Get();
  pool_->Offer(*this, count);
}

std::size_t UsableCores() {
  static const std::size_t kCores = [] {
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0) return unsigned(CPU_COUNT(&set));
    return std::max(1U, std::thread::hardware_concurrency());
  }();
  return kCores;
}

}  // namespace gpurig::ptx
