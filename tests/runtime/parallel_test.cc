#include "lib/base/parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <vector>

#include "lib/base/error.h"
#include "lib/base/workers.h"

namespace tensorctl {
namespace {

TEST(Parallel, EveryTaskRunsOnceEvenWhenNested) {
  for (int round = 0; round < 3000; ++round) {
    const int count = round % 9;
    const int inner = round % 50 == 0 ? 3 : 1;
    std::vector<int> runs(static_cast<size_t>(count * inner));
    ParallelTasks(count, [&](int64_t i) { ParallelTasks(inner, [&](int64_t k) { ++runs[i * inner + k]; }); });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(Parallel, AFailureReachesTheCallerAndLaterLoopsRun) {
  EXPECT_THROW(ParallelTasks(40, [](int64_t i) { Require(i != 33, "no"); }), Error);
  std::atomic<int64_t> covered = 0;
  ParallelFor(1001, 1e6, [&](int64_t begin, int64_t end) { covered += end - begin; });
  EXPECT_EQ(covered, 1001);
}

TEST(TaskGroup, WaitsForTheTasksThatTasksAdd) {
  TaskGroup group;
  std::atomic<int> leaves = 0;
  const std::function<void(int)> branch = [&](int depth) {
    if (depth == 0) ++leaves;
    for (int i = 0; i < 2 && depth > 0; ++i) group.Run([&, depth] { branch(depth - 1); });
  };
  branch(9);
  group.Wait();
  EXPECT_EQ(leaves, 512);
}

TEST(TaskGroup, ThrowsWhatATaskThrew) {
  TaskGroup group;
  for (int i = 0; i < 20; ++i) group.Run([i] { Require(i != 7, "no"); });
  EXPECT_THROW(group.Wait(), Error);
}

}  // namespace
}  // namespace tensorctl
