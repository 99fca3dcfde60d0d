// The fast path of ParallelTasks, for a caller that has the threads to itself.
//
// Waking a worker takes longer than a small op, so workers stay for a moment after each job and watch
// for the next. Each starts on its own contiguous share of the tasks, the same in every job, so that it
// mostly reads what it wrote in the op before. It then takes from the far end of the others' shares.
#pragma once

#include <cstdint>

#include "lib/base/function_ref.h"

namespace tensorctl {

// While one of these lives, the threads have work of their own, such as other items of a batch. Loops
// then use those that are free, and none waits for the next loop.
class SharedThreads {
 public:
  SharedThreads();
  SharedThreads(const SharedThreads&) = delete;
  ~SharedThreads();
};

// Does nothing and returns false if the threads are shared, or the pool is at another job. Idle workers then go back to
// the queue of lib/base/workers.h, where the caller's tasks can find them.
bool RunOnThreadPool(int64_t count, FunctionRef<void(int64_t)> task);

}  // namespace tensorctl
