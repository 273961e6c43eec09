#include "launcher/execute/gpu_locks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "core/text.h"
#include "launcher/process/process.h"

namespace gpurig {
namespace {

constexpr double kRemindSeconds = 30;

// Not TMPDIR, which differs between users.
std::string LockFolder() {
  const char* folder = std::getenv("GPURIG_LOCK_DIR");
  if (folder == nullptr || *folder == '\0') return "/tmp";
  if (mkdir(folder, 0777) == 0) chmod(folder, 01777);
  return folder;
}

// flock needs only read access. In a sticky folder Linux refuses O_CREAT on another user's file.
Descriptor OpenShared(const std::string& path) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const mode_t mask = umask(0);
  Descriptor file(open(path.c_str(), kFlags | O_CREAT | O_EXCL, 0444));
  umask(mask);
  if (!file && errno == EEXIST) file = Descriptor(open(path.c_str(), kFlags));
  return file;
}

// A file that cannot be locked at all stands in nobody's way.
bool TryLock(const Descriptor& file, int mode) {
  return flock(file.get(), mode | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void Unlock(const Descriptor& file) { flock(file.get(), LOCK_UN); }

}  // namespace

GpuLocks::GpuLocks(const Inventory& inventory, std::function<void(const std::string&)> notice)
    : notice_(std::move(notice)) {
  for (const DeviceInfo& device : inventory.devices) gpus_.push_back({.uuid = device.uuid});
}

GpuLocks::Gpu& GpuLocks::Open(int device) {
  Gpu& gpu = gpus_[device];
  if (std::exchange(gpu.opened, true)) return gpu;
  std::string name = gpu.uuid;
  std::replace(name.begin(), name.end(), '/', '_');  // Old MIG ids have slashes.
  const std::string stem = fmt::format("{}/gpurig-{}", LockFolder(), name);
  gpu.work.turn = OpenShared(stem + ".turn");
  gpu.visit.turn = OpenShared(stem + ".visit-turn");
  gpu.visit.file = OpenShared(stem + ".visit");
  gpu.work.file = OpenShared(stem + ".lock");
  if (!gpu.work.file) {
    notice_(fmt::format(
        "cannot open {}.lock: {}; other launchers may use this GPU at the same time; set "
        "GPURIG_LOCK_DIR to a folder that all can write",
        stem, std::strerror(errno)));
  }
  return gpu;
}

bool GpuLocks::Lock::Acquire(int flock_mode) {
  if (!has_turn && !TryLock(turn, flock_mode)) return false;
  const bool acquired = users > 0 || TryLock(file, flock_mode);
  if (!has_turn) Unlock(turn);
  users += acquired;
  return acquired;
}

void GpuLocks::Lock::Release() {
  if (--users == 0) Unlock(file);
}

bool GpuLocks::Lock::WantTurn(bool wanted) {
  if (has_turn && !wanted) Unlock(turn);
  has_turn = wanted && (has_turn || TryLock(turn, LOCK_EX));
  return has_turn;
}

// The scheduler never has a visitor and an exclusive test at once, so `visit` has one mode.
bool GpuLocks::Acquire(int device, GpuUse use) {
  Gpu& gpu = Open(device);
  if (use == GpuUse::kVisit) return gpu.visit.Acquire(LOCK_SH);
  if (!gpu.work.Acquire(LOCK_EX)) return false;
  if (use == GpuUse::kWork || gpu.visit.Acquire(LOCK_EX)) return true;
  gpu.work.Release();
  return false;
}

void GpuLocks::Release(int device, GpuUse use) {
  if (use != GpuUse::kWork) gpus_[device].visit.Release();
  if (use != GpuUse::kVisit) gpus_[device].work.Release();
}

void GpuLocks::WaitFor(const std::vector<int>& devices, GpuUse use) {
  waiting_ = !devices.empty();
  std::vector<int> order = devices;
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return gpus_[a].uuid < gpus_[b].uuid; });
  const auto end = std::find_if(order.begin(), order.end(),
                                [&](int device) { return !Open(device).work.WantTurn(true); });
  for (int device = 0; device < std::ssize(gpus_); ++device) {
    const bool has_turn = gpus_[device].work.WantTurn(std::find(order.begin(), end, device) != end);
    gpus_[device].visit.WantTurn(has_turn && end == order.end() && use == GpuUse::kExclusive);
  }

  std::vector<std::string> names;
  for (const int device : order) {
    if (Now() - gpus_[device].announced_at < kRemindSeconds) continue;
    gpus_[device].announced_at = Now();
    names.push_back(gpus_[device].uuid);
  }
  if (!names.empty()) notice_("waiting for " + Join(names, ", ") + ", in use by another gpurig");
}

}  // namespace gpurig
