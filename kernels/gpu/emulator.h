// A GPU for machines that have none: the same kernels, run slowly on the host. It is as unforgiving as
// it can be made. Its memory starts as NaN, is fenced, and faults if the host touches it; work is put
// off until Wait; and a kernel's indexes are visited last to first.
#pragma once

#include "kernels/gpu/backend.h"

namespace tensorctl::gpu {

Backend& Emulator();

// Since the process started.
struct EmulatorCounts {
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  int64_t launches = 0;  // Kernels and library calls that were enqueued one by one.
  int64_t replays = 0;
};
EmulatorCounts CountsOfEmulator();

}  // namespace tensorctl::gpu
