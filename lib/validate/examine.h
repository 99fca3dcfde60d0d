// All that can be found out about a model without running it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/feeds/feeds.h"

namespace tensorctl {

struct ExaminedTensor {
  Endpoint endpoint;
  TensorInfo info;
  std::optional<Quantization> quantization;
};

struct Examination {
  Flow flow;  // With its shapes propagated.
  std::vector<ExaminedTensor> inputs;
  std::vector<ExaminedTensor> outputs;
  Findings findings;
};

// Builds the flow to the outputs and propagates shapes through it. Placeholders that have no feed are inputs too.
Examination Examine(const Names& names, std::span<const Endpoint> outputs, std::vector<Feed> feeds);

// Adds the findings of all other checks, and puts errors first. Unless `name_pattern` is empty, names must match it.
void CheckThoroughly(const Names& names, const std::string& name_pattern, Examination& examination);

}  // namespace tensorctl
