// What is made of a model's one output: --pool, then --softmax, then --top-k.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

struct Readout {
  enum Pooling { kNone, kMean, kFirst };

  Pooling pooling = kNone;
  bool softmax = false;
  int64_t top_count = 0;
  std::vector<std::string> labels;
  bool are_labels_packed = false;  // They came with the model.

  bool is_active() const { return pooling != kNone || softmax || top_count > 0; }
  std::vector<std::string> Names(std::vector<std::string> output_names) const;  // Of what Apply gives.

  // The result's first axis counts items, and stays. Pooling is over the axis before the last, at the places where the
  // mask, unless it is null, is not 0. With `keeps_axes`, the top classes of one vector keep the axes of 1 before it.
  std::vector<Tensor> Apply(const Tensor& rows, const Tensor& mask, bool keeps_axes) const;
};

}  // namespace tensorctl
