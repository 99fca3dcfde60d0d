// Where a model's parameters and arithmetic are.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/validate/examine.h"

namespace tensorctl {

struct Cost {
  int64_t nodes = 0;
  int64_t parameters = 0;    // As ParametersByNode counts them.
  double flops = 0;          // Of matmuls and convolutions.
  bool lacks_flops = false;  // One of them has a shape that is not known, or it is not known how often it runs.

  Cost& operator+=(const Cost& other);
};

// By node of the examination's flow. An unknown batch size counts as 1.
std::vector<Cost> CostsByNode(const Examination& examination);

struct ScopeCost {
  std::string scope;  // Empty for the whole model.
  int depth = 0;
  Cost cost;
};

// The whole model and then its scopes down to `depth`, each before those inside it, in the order of the flow.
// A call's scope does not count towards the depth. One inside a function has the parameters that it applies, though
// their variables are outside.
std::vector<ScopeCost> CostsByScope(const Flow& flow, std::span<const Cost> costs, int depth);

// The first `depth` parts of a name, or all of it.
std::string_view LeadingScopes(std::string_view name, int depth);

// "950", "12.3 k", "4.1 M"
std::string CountText(double count);

}  // namespace tensorctl
