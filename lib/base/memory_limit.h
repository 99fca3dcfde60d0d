// The most memory that the process may ask for at once. Linux often grants more than it has, and kills
// the process only when the pages are used.
#pragma once

#include <cstdint>

namespace tensorctl {

// The machine's memory is always a limit; 0 sets no other. Call it while no other thread is at work.
void SetMemoryLimit(uint64_t bytes);

// The lower of the two.
uint64_t MemoryLimit();

// Throws a resource error that names the limit, if a buffer of that size would be past it.
void RequireMemory(uint64_t bytes);

}  // namespace tensorctl
