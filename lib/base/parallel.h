// Loops that are spread over the process's threads. They may nest, and the first exception that a
// body throws reaches the caller.
#pragma once

#include <cstdint>

#include "lib/base/function_ref.h"

namespace tensorctl {

// Limits the threads, the caller's included. 0 means the cores that this process may use. Call it before any loop.
void SetThreadCount(int threads);
int ThreadCount();

// Calls body(begin, end) on ranges that cover [0, count). `cost` is roughly the CPU cycles that one
// item takes: a loop too short to repay another thread's help is one call on the caller's.
void ParallelFor(int64_t count, double cost, FunctionRef<void(int64_t, int64_t)> body);
// For a body that spends `setup` cycles on each range, however short. The ranges are then fewer.
void ParallelFor(int64_t count, double cost, double setup, FunctionRef<void(int64_t, int64_t)> body);

// Calls task(0) to task(count - 1), each on whichever thread is free, for callers that size their own tasks.
void ParallelTasks(int64_t count, FunctionRef<void(int64_t)> task);

}  // namespace tensorctl
