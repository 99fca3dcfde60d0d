#include "lib/base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <memory>

#include "lib/base/cpu_quota.h"
#include "lib/base/subnormals.h"
#include "lib/base/thread_pool.h"
#include "lib/base/workers.h"

namespace tensorctl {
namespace {

// Under 3 microseconds: a few times what it costs to hand a task to a worker that is awake.
constexpr double kCyclesPerTask = 8000;
constexpr int64_t kTasksPerThread = 4;
// More tasks let a thread that is ahead help one that is behind, which is worth a few percent of the work.
constexpr double kWorkPerSetup = 32;

int requested_threads = 0;

int AllowedCores() {
  constexpr int kSets = 16;  // Of 1,024 cores each.
  cpu_set_t sets[kSets];
  return sched_getaffinity(0, sizeof(sets), sets) == 0 ? CPU_COUNT_S(sizeof(sets), sets) : 1;
}

// A loop that free workers may join. One that comes too late finds no task left, and so never looks at `task`.
struct OpenLoop {
  OpenLoop(int64_t count, FunctionRef<void(int64_t)> task) : count(count), task(task), unfinished(count) {}

  void Work() {
    const SubnormalMode mode(flushes);
    for (int64_t i = next++; i < count; i = next++) {
      try {
        if (!has_failed) task(i);
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
      if (--unfinished == 0) unfinished.notify_all();
    }
  }

  const int64_t count;
  const FunctionRef<void(int64_t)> task;
  const bool flushes = SubnormalMode::IsFlushing();
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> unfinished;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
};

// While it waits, the caller starts no other task, which would reuse its scratch memory.
void RunWithFreeWorkers(int64_t count, int64_t helpers, FunctionRef<void(int64_t)> task) {
  const auto loop = std::make_shared<OpenLoop>(count, task);
  try {
    for (int64_t i = 0; i < helpers; ++i) EnqueueTask([loop] { loop->Work(); });
  } catch (...) {
    if (!loop->has_failed.exchange(true)) loop->failure = std::current_exception();
  }
  loop->Work();
  for (int64_t left = loop->unfinished; left > 0; left = loop->unfinished) loop->unfinished.wait(left);
  if (loop->failure) std::rethrow_exception(loop->failure);
}

}  // namespace

void SetThreadCount(int threads) { requested_threads = threads; }

int ThreadCount() {
  if (requested_threads > 0) return requested_threads;
  // Threads past the quota would all be stopped for part of each period.
  static const int available = std::min(AllowedCores(), CpuQuota().value_or(INT_MAX));
  return available;
}

void ParallelTasks(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && ThreadCount() > 1) {
    if (RunOnThreadPool(count, task)) return;
    // Tasks that are still queued mean that no worker is free.
    const int64_t helpers = std::min<int64_t>(count, ThreadCount() - QueuedTasks()) - 1;
    if (helpers > 0) return RunWithFreeWorkers(count, helpers, task);
  }
  for (int64_t i = 0; i < count; ++i) task(i);
}

void ParallelFor(int64_t count, double cost, FunctionRef<void(int64_t, int64_t)> body) {
  ParallelFor(count, cost, 0, body);
}

void ParallelFor(int64_t count, double cost, double setup, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double affordable = static_cast<double>(count) * cost / kCyclesPerTask;
  if (affordable < 2 || ThreadCount() == 1) return body(0, count);
  const double share = static_cast<double>(count) * cost / ThreadCount();
  const auto per_thread =
      static_cast<int64_t>(std::clamp<double>(share / (1 + kWorkPerSetup * setup), 1, kTasksPerThread));
  const auto most = static_cast<double>(std::min(count, per_thread * ThreadCount()));
  const auto tasks = static_cast<int64_t>(std::min(affordable, most));
  const auto start = [&](int64_t task) { return count / tasks * task + std::min(task, count % tasks); };
  ParallelTasks(tasks, [&](int64_t task) { body(start(task), start(task + 1)); });
}

}  // namespace tensorctl
