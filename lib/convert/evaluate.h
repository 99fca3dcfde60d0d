// Asking a model about many tensors, some of which it may not be able to give.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/infer_tensors.h"
#include "lib/runtime/session.h"

namespace tensorctl {

struct Evaluated {
  Tensor value;
  std::optional<Error> error;  // Why there is no value.
};

// One result per options.outputs. They are computed together, and by halves where that fails.
// An internal or resource error is no fault of an output, and is thrown.
std::vector<Evaluated> EvaluateEach(const Model& model, const SessionOptions& options,
                                    std::span<const Tensor> feeds = {});

}  // namespace tensorctl
