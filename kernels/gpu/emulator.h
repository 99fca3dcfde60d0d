// A GPU for machines that have none: the same kernels, run slowly on the host. It is as unforgiving as it can be made.
// Its memory starts as NaN, is fenced, and faults if the host touches it; work is put off until Wait; and its libraries
// rank first the algorithms that must not be used.
#pragma once

#include <array>

#include "kernels/gpu/backend.h"

namespace tensorctl::gpu {

Backend& Emulator();

// The calls that it refuses, with commas between them. At first it is $TENSORCTL_EMULATOR_REFUSES.
//
//   search          Asking for algorithms
//   fused, plain    Each call of such an algorithm
//   best            Each call of the best plain algorithm
//   recorded        Each library call while recording
//   capture, instantiate, replay
void SetEmulatorRefusals(std::string_view calls);

// Since the process started.
struct EmulatorCounts {
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  int64_t launches = 0;  // Kernels and library calls that were enqueued one by one.
  int64_t replays = 0;
  int64_t timings = 0;
  int64_t library_time = 0;  // Made up: each algorithm has a cost, which is not in the order of their ranking.
  int64_t bytes_allocated = 0;
  std::array<int64_t, std::variant_size_v<Launch>> kernels = {};  // Enqueued, by their index in Launch.
};
EmulatorCounts CountsOfEmulator();

}  // namespace tensorctl::gpu
