#pragma once

#include <cstdint>

namespace tensorctl {

// A loop that would take more steps ends in a resource error; 0 sets no limit. It is for fuzzing, since a changed
// loop seldom ends. Call it while no other thread is at work.
void SetIterationLimit(int64_t steps);

}  // namespace tensorctl
