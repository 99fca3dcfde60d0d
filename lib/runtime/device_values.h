// A float32 tensor may stay on the GPU while the host steers: loops, branches and lists only hand it on. Any other of
// the host's nodes gets a copy, so where a tensor is never changes a result.
#pragma once

#include "lib/analysis/flow.h"

namespace tensorctl {

class Gpu;

// Whether the node, on the host, takes that input without looking at its elements.
bool HandsOn(const Flow& flow, const FlowNode& node, size_t input);

// Also of a list with such an element.
bool IsOnDevice(const Tensor& tensor);
// Itself, unless it is on the device.
Tensor OnHost(Gpu& gpu, const Tensor& tensor);

// What a TensorListStack with a result like that gives. Null unless all the list's elements are on the device and fit.
Tensor StackOnDevice(Gpu& gpu, const Tensor& list, const TensorInfo& result);

}  // namespace tensorctl
