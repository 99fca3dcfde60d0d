// The features that an Example parser asks for.
#pragma once

#include <string>
#include <vector>

#include "lib/ops/core/context.h"

namespace tensorctl {

// One feature or feature list, and where its results go.
struct FeatureSpec {
  enum Form { kSparse, kDense, kRagged };

  Form form;
  bool is_list;  // One of a SequenceExample's feature lists.
  DType dtype;
  Shape shape;            // Of a dense one. An unknown first dimension means any length, padded with the default.
  int default_input = 0;  // For a dense feature that is not a list.
  std::string key;
  bool may_be_missing = false;  // For a dense list.
  // Sparse: indices, values, shape. Dense: values, and for a list maybe lengths. Ragged: values, then splits.
  std::vector<int> outputs;
};

// Without `key` and `may_be_missing`, which may be inputs.
std::vector<FeatureSpec> DescribeFeatures(const NodeContext& c);
std::vector<FeatureSpec> NamedFeatures(const PrepareContext& c);

}  // namespace tensorctl
