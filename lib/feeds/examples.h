// Feeding plain features to an input that takes serialized tf.Examples.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "lib/analysis/flow.h"
#include "lib/analysis/names.h"
#include "lib/codecs/tensor_file.h"

namespace tensorctl {

// An input, and the features that the ops between it and the outputs parse. Those ops give the features their dtypes.
class ExampleInput {
 public:
  ExampleInput(const Flow& flow, size_t input);  // The flow's shapes have been propagated.
  ExampleInput(const Model& model, const Endpoint& input, std::span<const Endpoint> outputs);

  // Empty if nothing is parsed, or if the graph computes the names.
  const std::map<std::string, DType>& features() const { return features_; }
  bool takes_scalar() const { return takes_scalar_; }

  // A scalar from an object, a vector from a list of objects, and no tensor from any other JSON.
  Tensor FromJson(std::string_view json) const;

 private:
  void AddFeatures(const Flow& flow, const FlowNode& parser);
  void RequireParser() const;
  DType DTypeOf(const std::string& feature) const;

  std::map<std::string, DType> features_;
  std::string computes_names_;  // A node that does.
  bool takes_scalar_;
};

struct FeatureColumn {
  int column;
  const std::string* feature;
  DType dtype;
};

// A scalar. A null or an empty cell is a missing feature.
Tensor ExampleFromColumns(std::span<const TensorSource> columns, std::span<const FeatureColumn> features);

}  // namespace tensorctl
