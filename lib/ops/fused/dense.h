// "@Dense" is a matmul by constant weights, with an epilogue. "@Denses" is several of those on one input, with no
// residuals. Its inputs are that one and then the weights, and it has an output for each.
#pragma once

#include <memory>
#include <vector>

#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

struct SiblingParameters : OpParameters {
  struct Sibling {
    std::shared_ptr<const FusedParameters> fused;
    bool is_transposed;
    Shape shape;
  };

  std::string Describe() const override;

  std::vector<Sibling> siblings;
};

}  // namespace tensorctl
