// Nodes that run on a GPU one after another, with no return to the host between them.
//
// Their tensors have fixed places in an arena on the device, which a run borrows from the session. It copies
// its inputs in through pinned memory, enqueues the kernels and the copies out, and waits once. From the second
// run in an arena on, the kernels and the copies out are one recording, if the device allows. Threads that run at the
// same time have an arena and a stream each, so that one's transfers overlap another's kernels.
#pragma once

#include <memory>
#include <vector>

#include "lib/gpu/gpu_kernel.h"
#include "lib/runtime/plan.h"

namespace tensorctl {

// `kernels` is by node, and is unused for the inputs. An output that `stays_on_device` is a tensor in
// Memory::kDevice, for lib/runtime/device_values.h to look after.
std::shared_ptr<const Offload> MakeSegment(Flow flow, std::vector<GpuKernel> kernels, std::vector<bool> stays_on_device,
                                           const PlanSettings& settings);

}  // namespace tensorctl
