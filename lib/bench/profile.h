// Where a run spends its time. Times are in seconds.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/layers.h"
#include "lib/bench/measure.h"

namespace tensorctl {

// Each step in the order of running, with its median time over several runs. A loop's or a branch's steps
// come before it, each with the sum over all iterations, and its own time is what is left.
std::vector<StepProfile> MeasureSteps(Session& session, std::span<const Tensor> feeds, Effort effort);

struct StepGroup {
  std::string name;
  int depth = 0;  // How many other groups it is a part of.
  int64_t steps = 0;
  double seconds = 0;
  double flops = 0;
};

// The slowest first.
std::vector<StepGroup> GroupByOp(std::span<const StepProfile> steps);

// Every scope, each before those inside it, and the slowest first among siblings.
std::vector<StepGroup> GroupByScope(std::span<const StepProfile> steps);

// In the layers' order. Layers that were fused into one step share a group, named "conv + norm".
std::vector<StepGroup> GroupByLayer(std::span<const StepProfile> steps, const Layers& layers);

// The steps end to end in Chrome's trace event format, which Perfetto opens, with a track for each device.
std::string TraceJson(std::span<const StepProfile> steps);

}  // namespace tensorctl
