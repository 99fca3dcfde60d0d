// Narrows the weights of a target model, or its weights and activations.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "lib/export/options.h"
#include "lib/export/target.h"

namespace tensorctl::exporter {

struct Range {
  float lowest = std::numeric_limits<float>::infinity();
  float highest = -std::numeric_limits<float>::infinity();

  void Include(const Range& other) { *this = {std::min(lowest, other.lowest), std::max(highest, other.highest)}; }
  static Range Of(const Tensor& values);  // It is infinite if one is NaN.
};

struct QuantizeRequest {
  Precision precision = Precision::kFloat32;
  std::vector<std::string> float_scopes;  // Their nodes are left as they are.
  std::map<TensorId, Range> ranges;       // Of the main graph's activations. One that has none stays float.
};

// A node of the main graph whose result is not what it was.
struct NarrowedNode {
  std::string origin;
  std::string op;
  TensorId result;    // In the float model.
  TensorId narrowed;  // What holds it now.
};

struct QuantizeSummary {
  std::vector<NarrowedNode> nodes;
  int integer_count = 0;
  std::map<std::string, int> float_ops;  // Those that still compute in float, and how many of each.
};

QuantizeSummary QuantizeModel(TargetModel& model, const Target& target, const QuantizeRequest& request);

// Whether the scope is some whole parts of a node's name, so that a layer is found inside the calls around it.
bool LiesInScope(std::string_view name, std::string_view scope);

}  // namespace tensorctl::exporter
