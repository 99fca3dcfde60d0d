// Work in a forked process, for a library that a damaged file can crash or send into an endless loop.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/base/function_ref.h"

namespace tensorctl {

// Returns what `work` does, and throws the Error that it throws. Nothing if it crashed or ran out of time or memory.
// The child has no other threads, and what it prints is discarded.
std::optional<std::string> RunInChildProcess(int64_t cpu_seconds, FunctionRef<std::string()> work);

// For such work: lets its address space grow by that much from now on, and no more.
void LimitChildGrowth(uint64_t bytes);

}  // namespace tensorctl
