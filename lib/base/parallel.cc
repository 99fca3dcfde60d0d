#include "lib/base/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <memory>

#include "lib/base/cpu_quota.h"
#include "lib/base/subnormals.h"
#include "lib/base/thread_pool.h"

namespace tensorctl {
namespace {

// About 5 microseconds: several times what it costs to hand a task to a worker that is awake.
constexpr double kCyclesPerTask = 16000;
constexpr int64_t kTasksPerThread = 4;

int requested_threads = 0;

}  // namespace

void SetThreadCount(int threads) {
  static std::unique_ptr<tbb::global_control> limit;
  requested_threads = threads;
  limit.reset();
  limit = std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism, ThreadCount());
}

int ThreadCount() {
  if (requested_threads > 0) return requested_threads;
  // oneTBB knows the affinity mask, but not the quota. Threads past that would all be stopped for part of each period.
  static const int available = std::min(tbb::info::default_concurrency(), CpuQuota().value_or(INT_MAX));
  return available;
}

void ParallelTasks(int64_t count, FunctionRef<void(int64_t)> task) {
  std::atomic<int64_t> next = 0;
  const auto work = [&, flush = SubnormalMode::IsFlushing()] {
    const SubnormalMode mode(flush);
    for (int64_t i = next++; i < count; i = next++) task(i);
  };
  if (count <= 1 || ThreadCount() == 1) return work();
  if (RunOnThreadPool(count, task)) return;
  // Isolation keeps a thread that waits here from starting an outer task, which would reuse its scratch memory.
  tbb::this_task_arena::isolate([&] {
    tbb::task_group helpers;
    for (int64_t i = 1; i < std::min<int64_t>(count, ThreadCount()); ++i) helpers.run(work);
    helpers.run_and_wait(work);
  });
}

void ParallelFor(int64_t count, double cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double affordable = static_cast<double>(count) * cost / kCyclesPerTask;
  if (affordable < 2 || ThreadCount() == 1) return body(0, count);
  const auto most = static_cast<double>(std::min(count, kTasksPerThread * ThreadCount()));
  const auto tasks = static_cast<int64_t>(std::min(affordable, most));
  const auto start = [&](int64_t task) { return count / tasks * task + std::min(task, count % tasks); };
  ParallelTasks(tasks, [&](int64_t task) { body(start(task), start(task + 1)); });
}

}  // namespace tensorctl
