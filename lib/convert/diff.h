// What differs between two models, or two sets of tensors.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/compare.h"
#include "lib/feeds/feeds.h"
#include "lib/runtime/session.h"

namespace tensorctl {

struct Difference {
  // "signature", "node", "attribute", "weight", "asset", "table", "function", "graph", "tensor", "item", "output" or
  // "first-difference".
  std::string kind;
  std::string name;
  std::string message;
  Comparison values;     // Where numbers were compared.
  Shape shape;           // The one that the comparison's indexes count in.
  std::string variable;  // For a weight whose name is a checkpoint's key: the one that its author gave it.
};

struct Differences {
  std::vector<Difference> found;
  std::vector<Difference> both_nan;  // No differences, but no agreement to rely on either.
};

// Blind to encoding, to the order of nodes, to attributes left at their defaults, to the numbers of tracing,
// and to notes such as _output_shapes. A frozen variable is compared with its checkpoint's value.
Differences DiffModels(const Model& a, const Model& b, Tolerance tolerance);

Differences DiffTensors(std::span<const NamedTensor> a, std::span<const NamedTensor> b, Tolerance tolerance);

struct ModelRun {
  const Model& model;
  SessionOptions options;
  std::span<const Feed> feeds;  // One for each of options.inputs.
};

// Runs both, whose outputs pair up and have these names. If they differ, also finds the first tensor that does.
Differences DiffRuns(const ModelRun& a, const ModelRun& b, std::span<const Endpoint> outputs, Tolerance tolerance);

}  // namespace tensorctl
