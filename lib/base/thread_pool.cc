#include "lib/base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "lib/base/parallel.h"
#include "lib/base/subnormals.h"
#include "lib/base/workers.h"

namespace tensorctl {
namespace {

constexpr int kMostWorkers = 256;
// Long enough to outlast the serial steps between two parallel ones, and short enough not to matter to other processes.
constexpr std::chrono::microseconds kSpinTime{400};
constexpr int kSpinsPerCheck = 64;

// One thread's share. The caller is worker 0.
struct alignas(128) Worker {
  // The tasks that are left: the first in the low half, the end in the high half.
  std::atomic<uint64_t> left = 0;
  std::atomic<bool> is_working = false;
  std::atomic<bool> is_taken = false;
  // The job comes in the same cache line as the tasks: each line from another core takes up to half a microsecond.
  std::optional<FunctionRef<void(int64_t)>> task;
  bool flushes = false;
  int victims = 0;  // The workers from which to take tasks, itself included.

  bool Claim(bool from_front, int64_t& task) {
    for (uint64_t range = left.load(); static_cast<uint32_t>(range) != range >> 32;) {
      if (!left.compare_exchange_weak(range, from_front ? range + 1 : range - (uint64_t{1} << 32))) continue;
      task = from_front ? static_cast<uint32_t>(range) : static_cast<int64_t>(range >> 32) - 1;
      return true;
    }
    return false;
  }
};

class ThreadPool {
 public:
  bool Run(int64_t count, FunctionRef<void(int64_t)> task) {
    if (is_busy_.exchange(true)) {
      ++dismissals_;
      return false;
    }
    const auto workers = static_cast<int>(std::min<int64_t>({count, ThreadCount(), kMostWorkers}));
    for (int i = workers - 1; i >= 0; --i) {
      // A worker reads these only after it has claimed a task, and no task is left from the job before.
      Worker& worker = workers_[i];
      worker.task.emplace(task);
      worker.flushes = SubnormalMode::IsFlushing();
      // With a task for each, only the caller looks for one whose worker has not come.
      worker.victims = i == 0 || count > workers ? workers : 1;
      worker.left.store(count * i / workers | count * (i + 1) / workers << 32, std::memory_order_release);
    }
    try {
      for (int i = 1; i < workers; ++i) {
        if (!workers_[i].is_taken.load() && !workers_[i].is_taken.exchange(true)) EnqueueTask([this, i] { Spin(i); });
      }
    } catch (...) {
      NoteFailure();  // The workers that did start still have to be waited for.
    }
    Work(0);
    for (int i = 1; i < workers; ++i) WaitFor(workers_[i]);
    const std::exception_ptr failure =
        has_failed_ && has_failed_.exchange(false) ? std::exchange(failure_, nullptr) : nullptr;
    is_busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  static void WaitFor(const Worker& worker) {
    for (int spins = 1; worker.is_working.load(); ++spins) {
      // The worker may have lost its core, perhaps to us.
      spins % (16 * kSpinsPerCheck) == 0 ? std::this_thread::yield() : PauseWhileSpinning();
    }
  }

  void Do(const Worker& worker, int64_t task) {
    try {
      const SubnormalMode mode(worker.flushes);
      if (!has_failed_.load(std::memory_order_relaxed)) (*worker.task)(task);
    } catch (...) {
      NoteFailure();
    }
  }

  void NoteFailure() {
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  }

  void Work(int own) {
    Worker& worker = workers_[own];
    int64_t task = 0;
    // A worker joins a job only through a task of its own share, which is thus one that the caller waits for.
    if (own > 0 && !worker.Claim(true, task)) return;
    if (own > 0) Do(worker, task);
    while (worker.Claim(true, task)) Do(worker, task);
    for (int step = 1; step < worker.victims; ++step) {
      while (workers_[(own + step) % worker.victims].Claim(false, task)) Do(worker, task);
    }
  }

  void Spin(int own) {
    Worker& worker = workers_[own];
    const int dismissals = dismissals_.load();
    auto deadline = std::chrono::steady_clock::time_point::max();
    for (int spins = 1;; ++spins) {
      if (const uint64_t range = worker.left.load(std::memory_order_relaxed);
          static_cast<uint32_t>(range) != range >> 32) {
        worker.is_working.store(true);
        Work(own);
        worker.is_working.store(false, std::memory_order_release);
        deadline = std::chrono::steady_clock::time_point::max();
        continue;
      }
      PauseWhileSpinning();
      if (spins % kSpinsPerCheck != 0) continue;
      const auto now = std::chrono::steady_clock::now();
      deadline = std::min(deadline, now + kSpinTime);
      if (now > deadline || dismissals != dismissals_.load()) break;
    }
    worker.is_taken.store(false);
  }

  Worker workers_[kMostWorkers];
  alignas(128) std::atomic<bool> is_busy_ = false;
  alignas(128) std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  alignas(128) std::atomic<int> dismissals_ = 0;
};

std::atomic<int> sharing_scopes = 0;

}  // namespace

SharedThreads::SharedThreads() { ++sharing_scopes; }
SharedThreads::~SharedThreads() { --sharing_scopes; }

bool RunOnThreadPool(int64_t count, FunctionRef<void(int64_t)> task) {
  static ThreadPool* const pool = new ThreadPool();  // Never destroyed: workers may outlast main.
  return sharing_scopes == 0 && count <= INT32_MAX && pool->Run(count, task);
}

}  // namespace tensorctl
