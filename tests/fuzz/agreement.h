// Holds each way of computing a graph to the plainest one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/graph/model.h"

namespace tensorctl {

class Agreement {
 public:
  // The model must outlive it.
  Agreement(const Model& model, std::vector<std::string> outputs);

  // Of the graph as it is written. Empty if that was refused.
  const std::vector<Tensor>& results() const { return results_; }

  // Throws an internal error that names the `way`, if that gives other results than rounding can explain, or if it is
  // refused only when it rewrites.
  void Check(std::string_view way, FunctionRef<std::vector<Tensor>(bool rewrites)> compute) const;

 private:
  std::vector<Tensor> RunPlainly(const Model& model) const;
  bool IsSensitive(size_t output) const;

  const Model& model_;
  std::vector<std::string> outputs_;
  std::vector<Tensor> results_;
};

}  // namespace tensorctl
