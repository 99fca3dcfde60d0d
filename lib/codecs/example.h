// tf.Example and tf.SequenceExample, read in place. A malformed message is bad input.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {

using FeatureVisitor = FunctionRef<void(std::string_view name, std::string_view encoded)>;

// An Example's features, or a SequenceExample's context. If a name comes twice, the later one counts.
void ForEachFeature(std::string_view example, FeatureVisitor visit);
void ForEachFeatureList(std::string_view sequence_example, FeatureVisitor visit);
// The features of one list, in order.
std::vector<std::string_view> FeatureSteps(std::string_view list);

// Gathers the values of features of one dtype: float32, int64 or string.
class FeatureValues {
 public:
  explicit FeatureValues(DType dtype) : dtype_(dtype) {}

  // False if the feature holds no list at all. One of another dtype is bad input.
  bool Append(std::string_view feature);
  int64_t size() const;
  Tensor ToTensor() const;  // A vector.

 private:
  DType dtype_;
  std::string numbers_;
  std::vector<std::string_view> strings_;
};

// Each tensor is float32, int64 or string, and is flattened.
std::string EncodeExample(std::span<const NamedTensor> features);

}  // namespace tensorctl
